name: ademamix
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        ademamix:
          candidate: pytorch_optimizer:AdEMAMix
          reference: ../textbook.py:AdEmaMix
          options: {lr: 1e-3}
