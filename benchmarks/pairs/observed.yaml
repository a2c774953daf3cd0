# What was seen when the checker ran the pairs of pairs.yaml.
#
#   first_try      caught, missed or unfinished, on the first run of the pair. It is written once and never revised
#   shows_as       a regular expression for the title and needs of the fault that is this bug. A new fault counts
#                  only if it matches, and the expression is written only after reading that fault
#   scan_shows_as  the same, for the faults of `scan`

layer_norm_padding:
  {first_try: unfinished, shows_as: 'output is .* off when width is no power of two', scan_shows_as: 'slope.*X_dim1'}
cross_entropy_row_weights:
  {first_try: caught, shows_as: "gradient.*reduction is 'none'", scan_shows_as: "gradient.*reduction is 'none'"}
rms_norm_overflow: {first_try: unfinished, shows_as: 'illegal memory access'}
rope_batch: {first_try: caught, shows_as: 'output.* off \[needs: (batch.*)?\]'}
linear_cross_entropy_no_grad: {first_try: caught, shows_as: 'UnboundLocalError', scan_shows_as: 'UnboundLocalError'}
linear_cross_entropy_row_weights:
  {first_try: caught, shows_as: "gradient.*reduction is 'none'", scan_shows_as: "gradient.*reduction is 'none'"}
jsd_beta: {first_try: caught, shows_as: 'off when beta'}
jsd_underflow: {first_try: caught, shows_as: 'NaN', scan_shows_as: 'NaN'}
jsd_ignore_index: {first_try: caught, shows_as: 'ignore_index|ignored'}
conv_short_sequence: {first_try: unfinished, shows_as: 'output_final_state is True and seq is'}
l2_warp_upstream: {first_try: caught, shows_as: 'gradient of logits', scan_shows_as: 'logits is not 0 for an upstream'}
split_overflow: {first_try: caught, shows_as: 'illegal memory access'}
psnr_bytes: {first_try: caught, shows_as: 'output is .* off'}
ergas_ratio: {first_try: caught, shows_as: 'output is .* off'}
ssim_border: {first_try: caught, shows_as: 'output is .* off'}
uqi_epsilon: {first_try: missed, shows_as: 'NaN.*low end'}
ndcg_ties: {first_try: caught, shows_as: 'ties|-inf'}
exact_match_ignored: {first_try: missed, shows_as: 'ignore_index|ignored'}
accuracy_one_sample: {first_try: missed, shows_as: 'IndexError.*samples is 1'}
average_precision_no_positive: {first_try: missed, shows_as: 'NaN.*0 throughout'}
calibration_zero: {first_try: missed, shows_as: 'index -1', scan_shows_as: 'index -1'}
rotation_at_zero: {first_try: caught, shows_as: 'gradient.*NaN', scan_shows_as: 'gradient.*NaN'}
rgba_alpha: {first_try: caught, shows_as: 'output is .* off'}
dice_weights: {first_try: caught, shows_as: 'must match the size'}
ycbcr_range: {first_try: caught, shows_as: 'output is .* off'}
focal_alpha: {first_try: missed}  # the job fixes `alpha` at 0.5, where the bug vanishes
rms_norm_variance: {first_try: caught, shows_as: 'output is .* off'}
multi_query_scale: {first_try: caught, shows_as: 'output is .* off'}
generalized_dice_sum: {first_try: caught, shows_as: 'output is .* off'}
fft_real_shift: {first_try: caught, shows_as: 'is_complex is False'}

flash_resume: {first_try: caught, shows_as: 'a resumed run drifts'}
flash_frozen_state: {first_try: caught, shows_as: 'state is allocated for a frozen parameter'}
flash_transposed: {first_try: caught, shows_as: 'off when .* transposed'}
flash_gradient_changed: {first_try: caught, shows_as: 'overwrites the caller.s gradient'}
lookahead_groups: {first_try: caught, shows_as: 'changed after load'}
adopt_order: {first_try: caught, shows_as: 'off when betas'}
portable_flash_load: {first_try: caught, shows_as: 'error_bits'}
lion_momentum: {first_try: caught, shows_as: 'at ordinary settings'}
sgdp_nesterov: {first_try: caught, shows_as: 'at ordinary settings'}
adamg_bias: {first_try: caught, shows_as: 'at ordinary settings'}
ademamix_cautious: {first_try: caught, shows_as: 'cautious is True'}
grokfast_delay: {first_try: caught, shows_as: 'grok_exp_avg'}
adamp_late_gradient: {first_try: caught, shows_as: 'KeyError'}
adamp_zero_gradient: {first_try: caught, shows_as: 'NaN.*zeros'}
sgd_first_momentum: {first_try: missed, shows_as: 'torch_init is True'}
lars_decay: {first_try: caught, shows_as: 'off when weight_decay'}
schedule_free_idle_group: {first_try: missed, shows_as: 'whole group'}
