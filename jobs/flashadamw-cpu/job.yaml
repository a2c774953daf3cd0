name: flashadamw-cpu
description: pytorch-optimizer's portable FlashAdamW against the FlashOptim paper (arXiv 2602.23349), on a CPU.
upstream: pytorch-optimizer==4.1.0
timeout: 20m

stages:
  - name: env
    required: true
    with: {device: cpu}

  - name: install
    required: true

  - name: pytest
    with:
      k: flash
      args: [--override-ini, addopts=]  # its own options measure coverage

  - name: equivalence
    with:
      device: cpu
      checks:
        quantisation: {function: ../flashoptim/codec_checks.py:quantisation, candidate: portable_adapter.py:Codec}
        splitting:
          function: ../flashoptim/codec_checks.py:splitting
          candidate: portable_adapter.py:Codec
          options: {stride: 4099}  # a million of the 2**32 patterns
      optimizers:
        adamw:
          candidate: pytorch_optimizer:FlashAdamW
          reference: torch.optim:AdamW
          simulator: ../flashoptim/flashsim.py:AdamW
          state: portable_adapter.py:plain_state
          options: {lr: 1e-3, weight_decay: 0.1}
          variants:
            "24":
              dtype: bf16
              candidate_options: {master_weight_bits: 24}
              simulator_options: {master_weight_bits: 24}
            "32":
              dtype: bf16
              candidate_options: {master_weight_bits: 32}
              simulator_options: {master_weight_bits: 32}
            fp32: {}
    known:
      gradient_scale/1e-05/*: &underflow the fp16 scale of a group underflows for small gradients
      gradient_scale/1e-06/*: *underflow
      gradient_scale/1e-07/*: *underflow
      gradient_scale/1e-08/*: *underflow
      gradient_scale/1e+06/*: the fp16 scale of a group overflows, and the weights become NaN
      late_gradient/*: steps are counted by group, so a parameter that joins late gets the wrong bias correction
      split/*/extreme: half a ULP is clamped to the smallest normal float32, and is infinite at the largest bf16
