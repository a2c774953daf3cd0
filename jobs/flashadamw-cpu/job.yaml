name: flashadamw-cpu
description: pytorch-optimizer's portable FlashAdamW against the FlashOptim paper (arXiv 2602.23349), on a CPU.
upstream: pytorch-optimizer==4.1.0
timeout: 20m
env: {OMP_NUM_THREADS: 1}  # the tensors are tiny, and on a busy machine threads only wait for each other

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
    known:                            # each `error` is twice what was measured
      gradient_scale/1e-05/*: &underflow
        reason: the fp16 scale of a group underflows for small gradients
        outcome: wrong
        tensor: update
        error: 0.14
      gradient_scale/1e-06/*: {<<: *underflow, error: 2.5}
      gradient_scale/1e-07/*: {<<: *underflow, error: 14}
      gradient_scale/1e-08/*: {<<: *underflow, error: 1.7}
      gradient_scale/1e+06/*:
        reason: the fp16 scale of a group overflows for large gradients
        outcome: wrong
        tensor: update
        message: NaN
      late_gradient/*:
        reason: steps are counted by group, so a parameter that joins late gets the wrong bias correction
        outcome: wrong
        tensor: update
        error: 0.36
      option/amsgrad/*: &amsgrad
        reason: it takes any keyword, and ignores this one
        outcome: wrong
        tensor: update
        error: 0.6
        where: {option: amsgrad}
      option/foreach/*: *amsgrad
      split/*/extreme:
        reason: half a ULP is clamped to the smallest normal float32, and is infinite at the largest bf16
        outcome: wrong
        tensor: [codes, rebuilt]
        error: 0.33

  - name: mem_smoke
    uses: memory
    timeout: 5m
    with:
      device: cpu
      model: {layers: 2, width: 128, heads: 4, vocab: 256}
      context: 64
      batch: 4
      variants:
        ref: {bytes_per_param: 16}
        flash:
          optimizer: pytorch_optimizer:FlashAdamW
          options: {master_weight_bits: 24}
          dtype: bf16
          bytes_per_param: 7.125
        split_only:                   # unquantised states take the weights' type
          optimizer: pytorch_optimizer:FlashAdamW
          options: {master_weight_bits: 24, quantize: false}
          dtype: bf16
          bytes_per_param: 9
        quant_only:
          optimizer: pytorch_optimizer:FlashAdamW
          bytes_per_param: 10.125

  - name: gpt_smoke
    uses: train
    timeout: 20m
    # Reuse freed memory: with GPT-2's vocabulary, faulting in new pages for the logits takes half the time.
    env: {MALLOC_MMAP_MAX_: 0, MALLOC_TRIM_THRESHOLD_: 4294967296}
    with:
      device: cpu
      data: pydoc:topics
      val_tokens: 8192
      model: {layers: 1, width: 64, heads: 2}
      context: 64
      batch: 8
      lr: 2.5e-3
      warmup: 60
      options: {betas: [0.9, 0.95], weight_decay: 0.1}
      arms:
        ref: {}
        flash:
          optimizer: pytorch_optimizer:FlashAdamW
          options: {master_weight_bits: 24}
          dtype: bf16
        linear:                       # the negative control: 8-bit states without companding
          optimizer: ../flashoptim/flashsim.py:AdamW
          options: {companding: false}
          expect: diverge
