name: flashoptim
description: FlashOptim (arXiv 2602.23349) against its paper, on one GPU.
upstream: git+https://github.com/databricks/flashoptim@43548ceebbbdb869c4ea9db7b21bba1cf9ae7004
package: flashoptim
timeout: 40m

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
