name: adam-mini
description: Adam-mini (arXiv 2406.16793) against its paper, with a small Llama on one GPU.
upstream: adam-mini==1.1.1
timeout: 30m

claims:
  - claim: Updates follow the method
    stage: equivalence
    checks: [trajectory/*, gradient_scale/*]
  - claim: A resumed run equals an unbroken one
    stage: equivalence
    checks: resume/*
  - claim: It halves AdamW's optimizer state
    claimed: 50 % less, which leaves 12 of AdamW's 16 bytes per parameter
    stage: memory
    metric: mini.bytes_per_param
    max: 12.1
  - claim: It trains as well as AdamW
    claimed: on par or better, from 39M to 13B parameters
    stage: train
    checks: mini.no_worse

x-workload: &workload
  device: cuda
  model: {family: llama, layers: 4, width: 256, heads: 8}
  options: {betas: [0.9, 0.95], weight_decay: 0.1}

stages:
  - name: env
    required: true
    with: {device: cuda}

  - name: install
    required: true

  - name: pytest

  - name: equivalence
    with:
      device: cuda
      optimizers:
        mini:
          candidate: adapter.py:candidate
          reference: adapter.py:Textbook
          options: {lr: 1e-3, weight_decay: 0.1}

  - name: memory
    with:
      <<: *workload
      together: true
      variants:
        ref: {bytes_per_param: 16}
        mini: {optimizer: adapter.py:candidate}

  - name: train
    with:
      <<: *workload
      data: hf://datasets/kjj0/fineweb10B-gpt2@889765ea1f903759787add96995d81171b632d0c/fineweb_val_000000.bin#sha256=5b95c8e0966f0861685b307b23dc5ae42b228ef74b28cb499784ae021f201640
      steps: 700
      warmup: 70
      seeds: [0, 1, 2]
      arms:
        ref: {lr: &rates [2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3, 8e-3]}
        mini: {optimizer: adapter.py:candidate, lr: *rates, expect: no_worse}
