name: flashoptim
description: FlashOptim (arXiv 2602.23349) against its paper, on one GPU.
upstream: git+https://github.com/databricks/flashoptim@43548ceebbbdb869c4ea9db7b21bba1cf9ae7004
package: flashoptim
timeout: 40m
env: {TRITON_CACHE_AUTOTUNING: 1}  # processes share their tuning; safe here, as no tuning key holds a dtype

claims:
  - claim: AdamW takes 16 bytes per parameter
    claimed: "16"
    stage: mem_smoke
    metric: ref.bytes_per_param
    min: 15.84
    max: 16.16
  - claim: FlashAdamW takes 7 bytes per parameter
    claimed: 7, plus 0.125 for scales
    stage: mem_smoke
    metric: flash.bytes_per_param
    max: 7.2
  - claim: With gradient release it takes 5
    claimed: 5, plus 0.125 for scales
    stage: mem_smoke
    metric: flash_gr.bytes_per_param
    max: 5.2
  - claim: A bf16 weight and a 16-bit correction rebuild float32 exactly
    claimed: 99.92 % of values
    stage: equivalence
    metric: split32.exact
    min: 99.915
  - claim: Companding lowers the error of 8-bit states
    stage: equivalence
    checks: companding/*
  - claim: Updates follow the textbook optimizer's at ordinary gradient scales
    stage: equivalence
    checks: [gradient_scale/1e-03/*, gradient_scale/1e+00/*, gradient_scale/1e+03/*]
  - claim: Training with FlashAdamW tracks AdamW
    stage: gpt_smoke
    checks: flash.tracks_ref
  - claim: Without companding, 8-bit states diverge
    stage: gpt_smoke
    checks: linear.diverges

x-variants: &variants
  24-fused: &fused24
    dtype: bf16
    candidate_options: {master_weight_bits: 24}
    simulator_options: {master_weight_bits: 24}
  32-fused:
    dtype: bf16
    candidate_options: {master_weight_bits: 32}
    simulator_options: {master_weight_bits: 32}
  24-unfused:
    dtype: bf16
    candidate_options: {master_weight_bits: 24, fused: false}
    simulator_options: {master_weight_bits: 24}
  32-unfused:
    dtype: bf16
    candidate_options: {master_weight_bits: 32, fused: false}
    simulator_options: {master_weight_bits: 32}
  fp32-unfused:
    candidate_options: {master_weight_bits: null, fused: false}

x-optimizer: &optimizer
  state: flashoptim_adapter.py:plain_state
  release: flashoptim:enable_gradient_release
  options: {lr: 1e-3, weight_decay: 0.1}
  variants: *variants

stages:
  - name: env
    required: true
    with: {device: cuda}

  - name: install
    required: true

  - name: pytest
    timeout: 20m
    stall_timeout: 5m
    with:
      workers: auto
      # These need several GPUs, or model libraries.
      ignore: [test/test_ddp.py, test/test_fsdp2.py, test/test_thirdparty.py]
      alone: ["*::test_fused_as_fast_as_unfused*"]  # it times the GPU

  - name: equivalence
    timeout: 10m
    with:
      device: cuda
      checks:
        quantisation: {function: codec_checks.py:quantisation, candidate: flashoptim_adapter.py:Codec}
        splitting: {function: codec_checks.py:splitting, candidate: flashoptim_adapter.py:Codec}
        huge_split: {function: codec_checks.py:huge_split, candidate: flashoptim_adapter.py:Codec, alone: true}
      optimizers:
        adamw:
          <<: *optimizer
          candidate: flashoptim:FlashAdamW
          reference: torch.optim:AdamW
          simulator: flashsim.py:AdamW
          variants: {24-fused: {<<: *fused24, huge: true}, <<: *variants}
        adam:
          <<: *optimizer
          candidate: flashoptim:FlashAdam
          reference: torch.optim:Adam
          simulator: flashsim.py:Adam
        sgd:
          <<: *optimizer
          candidate: flashoptim:FlashSGD
          reference: torch.optim:SGD
          simulator: flashsim.py:SGD
          options: &momentum {lr: 1e-2, momentum: 0.9, weight_decay: 0.1}
        sgdw:
          <<: *optimizer
          candidate: flashoptim:FlashSGDW
          reference: flashsim.py:TextbookSGDW
          simulator: flashsim.py:SGDW
          options: *momentum
        lion:
          <<: *optimizer
          candidate: flashoptim:FlashLion
          reference: flashsim.py:TextbookLion
          simulator: flashsim.py:Lion
    known:                            # each `error` is twice what was measured
      gradient_scale/1e-05/adam*: &underflow
        reason: the fp16 scale of a group underflows for small gradients
        outcome: wrong
        tensor: update
        error: 0.14
      gradient_scale/1e-06/adam*: {<<: *underflow, error: 2.5}
      gradient_scale/1e-07/adam*: {<<: *underflow, error: 14}
      gradient_scale/1e-08/adam*: {<<: *underflow, error: 1.7}
      gradient_scale/1e-05/lion*: {<<: *underflow, error: 0.16}
      gradient_scale/1e-06/lion*: {<<: *underflow, error: 1.4}
      gradient_scale/1e-07/lion*: {<<: *underflow, error: 1.7}
      gradient_scale/1e-08/lion*: {<<: *underflow, error: 1.7}
      gradient_scale/1e-07/sgd*: {<<: *underflow, error: 0.14}
      gradient_scale/1e-08/sgd*: {<<: *underflow, error: 0.89}
      gradient_scale/1e+06/adam*: &overflow
        reason: &overflows the fp16 scale of a group overflows for large gradients
        outcome: wrong
        tensor: update
        message: NaN
      gradient_scale/1e+06/sgd*: *overflow
      gradient_scale/1e+06/lion*: {<<: *underflow, reason: *overflows, error: 1.7}
      option/dampening/sgd*: &dampening
        reason: the first step is dampened too, unlike torch.optim.SGD's; 0.1.4 documents this
        outcome: wrong
        tensor: update
        error: 0.78
        where: {option: dampening}
      groups/sgd*: *dampening
      schedule/sgd*: *dampening
      gradients_unchanged/*-fp32-unfused:
        reason: SGD, and since 0.1.4 Adam, add weight decay to the caller's fp32 gradient
        outcome: wrong
        message: differ from what the caller gave
      huge/*:
        reason: the fused step raises OverflowError beyond 2**31 elements
        outcome: crashed
        message: OverflowError

  - name: mem_smoke
    uses: memory
    timeout: 10m
    with:
      device: cuda
      together: true
      compile_patience: 5m
      variants:
        ref: {bytes_per_param: 16}
        flash: {optimizer: flashoptim:FlashAdamW, dtype: bf16, bytes_per_param: 7.125}
        flash_gr:
          optimizer: flashoptim:FlashAdamW
          dtype: bf16
          release: flashoptim:enable_gradient_release
          bytes_per_param: 5.125
        split_only:                   # the paper's 13 has fp32 states; the library keeps them in the weights' type
          optimizer: flashoptim:FlashAdamW
          options: {quantize: false}
          dtype: bf16
          bytes_per_param: 9
        quant_only:
          optimizer: flashoptim:FlashAdamW
          options: {master_weight_bits: null}
          bytes_per_param: 10.125

  - name: gpt_smoke
    uses: train
    timeout: 10m
    with:
      device: cuda
      compile_patience: 5m
      data: hf://datasets/kjj0/fineweb10B-gpt2@889765ea1f903759787add96995d81171b632d0c/fineweb_val_000000.bin#sha256=5b95c8e0966f0861685b307b23dc5ae42b228ef74b28cb499784ae021f201640
      options: {betas: [0.9, 0.95], weight_decay: 0.1}
      arms:
        ref: {options: {fused: true}}
        flash: {optimizer: flashoptim:FlashAdamW, dtype: bf16}
        # The negative control: 8-bit states without companding. It diverges within ten steps, since the fp16 scales
        # underflow when the variance is stored without its square root. A coarse code alone would take much longer.
        linear:
          optimizer: flashsim.py:JoinedAdamW
          options: {companding: false}
          expect: diverge
