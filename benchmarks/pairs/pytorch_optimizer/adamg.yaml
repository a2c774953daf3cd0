name: adamg
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        adamg:
          candidate: pytorch_optimizer:AdamG
          reference: ../textbook.py:AdamG
          options: {lr: 1.0, p: 0.2, q: 0.24}
