# Public bugs, each with a release that has it and one that does not. benchmarks/faults.py runs them.
#
# They were chosen from changelogs and commits before the checker was tried on them. A pair leaves this list only if
# plain torch does not show its bug, never because the checker misses it.
#
#   job     the job file beside this one, in the library's folder
#   fix     the upstream's pull request or commit
#   known   the checker's authors knew of the bug while they wrote it, so catching it says little
#   gpu     it needs a CUDA GPU

kernels:
  liger-kernel:
    layer_norm_padding:
      {job: layer_norm, broken: 0.5.3, fixed: 0.5.4, fix: "582", known: true, gpu: true,
       bug: LayerNorm counts padding lanes in the variance}
    cross_entropy_row_weights:
      {job: cross_entropy, broken: 0.5.8, fixed: 0.5.9, fix: "680", known: true, gpu: true,
       bug: Unreduced cross-entropy scales every row by the first row's upstream gradient}
    rms_norm_overflow:
      {job: rms_norm, broken: 0.6.0, fixed: 0.6.1, fix: "804", known: true, gpu: true,
       bug: RMSNorm's offsets overflow int32}
    rope_batch:
      {job: rope, broken: 0.5.2, fixed: 0.5.3, fix: "477", gpu: true,
       bug: RoPE turns every sequence by the first one's angles}
    linear_cross_entropy_no_grad:
      {job: linear_cross_entropy, broken: 0.6.3, fixed: 0.6.4, fix: "931", gpu: true,
       bug: Fused linear cross-entropy raises when its input wants no gradient}
    linear_cross_entropy_row_weights:
      {job: linear_cross_entropy, broken: 0.8.1, fixed: 0.8.2, fix: "1298", gpu: true,
       bug: Unreduced fused linear cross-entropy has wrong gradients}
    jsd_beta:
      {job: jsd, broken: 0.5.5, fixed: 0.5.6, fix: "609", known: true, bug: The JSD loss ignores beta}
    jsd_underflow:
      {job: jsd, broken: 0.6.2, fixed: 0.6.3, fix: "862", bug: The JSD loss is NaN when a probability underflows}
    jsd_ignore_index:
      {job: jsd, broken: 0.6.4, fixed: 0.6.5, fix: "974", known: true, bug: The JSD loss counts ignored tokens}
  fla-core:
    conv_short_sequence:
      {job: causal_conv1d, broken: 0.5.2, fixed: 0.6.0, fix: "1141", known: true, gpu: true,
       bug: The final state's gradient is misplaced when the sequence is shorter than the filter}
    l2_warp_upstream:
      {job: l2_warp, broken: 0.5.1, fixed: 0.5.2, fix: "963", bug: The penalty's gradient ignores the upstream gradient}
  flashoptim:
    split_overflow:
      {job: split, broken: 0.1.3, fixed: 0.1.4, known: true, gpu: true, bug: Splitting weights overflows int32}
  torchmetrics:
    psnr_bytes:
      {job: psnr, broken: 1.4.3, fixed: 1.5.0, fix: "2788", known: true, bug: PSNR wraps around on uint8 images}
    ergas_ratio:
      {job: ergas, broken: 1.3.2, fixed: 1.4.0, fix: "2498", bug: ERGAS multiplies by the ratio that should divide it}
    ssim_border:
      {job: ssim, broken: 1.4.1, fixed: 1.4.2, fix: "2721", bug: SSIM pads and crops its border wrongly}
    uqi_epsilon:
      {job: uqi, broken: 1.2.0, fixed: 1.2.1, fix: "2222", bug: The quality index is NaN on black regions}
    ndcg_ties:
      {job: ndcg, broken: 1.1.1, fixed: 1.1.2, fix: "2031", bug: NDCG depends on the order of tied scores}
    exact_match_ignored:
      {job: exact_match, broken: 1.7.1, fixed: 1.7.2, fix: "3085", bug: Exact match counts ignored labels as errors}
    accuracy_one_sample:
      {job: accuracy, broken: 1.6.3, fixed: 1.7.0, fix: "3021", bug: Top-k accuracy raises on a single sample}
    average_precision_no_positive:
      {job: average_precision, broken: 1.3.2, fixed: 1.4.0, fix: "2507",
       bug: Average precision is NaN when no label is positive}
    calibration_zero:
      {job: calibration, broken: 0.11.4, fixed: 1.0.0, fix: "1648", bug: Calibration error raises on a confidence of 0}
  kornia:
    rotation_at_zero:
      {job: rotation, broken: 0.8.1, fixed: 0.8.2, fix: "3276", bug: A rotation by no angle has a NaN gradient}
    rgba_alpha:
      {job: rgba, broken: 0.8.1, fixed: 0.8.2, fix: "3323", bug: RGBA to RGB drops the alpha channel}
    dice_weights:
      {job: dice, broken: 0.7.3, fixed: 0.7.4, fix: "3033", bug: The Dice loss applies class weights along the width}
    ycbcr_range:
      {job: ycbcr, broken: 0.7.0, fixed: 0.7.1, fix: "2610", bug: YCbCr to RGB leaves the range from 0 to 1}
    focal_alpha:
      {job: focal, broken: 0.6.12, fixed: 0.7.0, fix: "2393", bug: The focal loss weighs the background by alpha too}
  timm:
    rms_norm_variance:
      {job: rms_norm, broken: 1.0.12, fixed: 1.0.13, fix: 15406a93, bug: RmsNorm divides by the standard deviation}
    multi_query_scale:
      {job: multi_query, broken: 1.0.12, fixed: 1.0.13, fix: 6171e756,
       bug: Multi-query attention omits its scale and scrambles its output}
  monai:
    generalized_dice_sum:
      {job: generalized_dice, broken: 1.2.0, fixed: 1.3.0, fix: "6775",
       bug: The generalised Dice loss divides class by class and its weights cancel}
    fft_real_shift:
      {job: fft, broken: 1.4.0, fixed: 1.5.0, fix: "8407", bug: The centred FFT of a real image shifts the wrong axes}

optimizers:
  flashoptim:
    flash_resume:
      {job: adamw, broken: 0.1.3, fixed: 0.1.4, known: true, gpu: true, bug: A checkpoint loses state}
    flash_frozen_state:
      {job: adamw, broken: 0.1.3, fixed: 0.1.4, known: true, gpu: true, bug: A frozen parameter gets state}
    flash_transposed:
      {job: adamw, broken: 0.1.0, fixed: 0.1.3, known: true, gpu: true, bug: A transposed parameter is updated wrongly}
    flash_gradient_changed:  # a regression: the older release is the sound one
      {job: adam, broken: 0.1.4, fixed: 0.1.3, known: true, gpu: true, bug: A step changes the caller's gradient}
  pytorch-optimizer:
    lookahead_groups:
      {job: lookahead, broken: 3.0.0, fixed: 3.0.1, fix: "238", known: true,
       bug: Lookahead ignores a new learning rate after a load}
    adopt_order:
      {job: adopt, broken: 3.4.0, fixed: 3.4.1, fix: "347", known: true,
       bug: ADOPT updates its second moment before it divides by it}
    portable_flash_load:
      {job: flash_adamw, broken: 3.11.0, fixed: 4.0.0, known: true, bug: FlashAdamW raises on the step after a load}
    lion_momentum:
      {job: lion, broken: 2.7.0, fixed: 2.8.0, fix: "135", bug: Lion's update overwrites its momentum}
    sgdp_nesterov:
      {job: sgdp, broken: 2.7.0, fixed: 2.8.0, fix: "139", bug: SGDP's update overwrites its momentum}
    adamg_bias:
      {job: adamg, broken: 3.3.0, fixed: 3.3.1, fix: "308", bug: AdamG's bias corrections are inverted}
    ademamix_cautious:
      {job: ademamix, broken: 3.3.1, fixed: 3.3.2, fix: "316", bug: Cautious AdEMAMix masks its stored momentum}
    grokfast_delay:
      {job: grokfast, broken: 3.1.2, fixed: 3.2.0, fix: "280", bug: GrokFast raises when its filter starts late}
    adamp_late_gradient:
      {job: adamp, broken: 3.8.2, fixed: 3.9.0, fix: "463", bug: A parameter whose first gradient comes late raises}
    adamp_zero_gradient:
      {job: adamp, broken: 3.9.0, fixed: 3.10.0, fix: "481", bug: AdamP is NaN where a gradient is 0}
  torch-optimi:
    sgd_first_momentum:
      {job: sgd, broken: 0.2.1, fixed: 0.3.0, fix: 4c96052, bug: SGD leaves weight decay out of its first momentum}
  timm:
    lars_decay:
      {job: lars, broken: 0.5.4, fixed: 0.6.5, fix: cdcd0a92, bug: LARS never applies its weight decay}
  schedulefree:
    schedule_free_idle_group:
      {job: sgd, broken: 1.2.4, fixed: 1.2.5, fix: "19", bug: A step raises when a group has no gradients}
