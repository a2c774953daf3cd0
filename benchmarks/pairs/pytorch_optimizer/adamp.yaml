name: adamp
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        adamp:
          candidate: pytorch_optimizer:AdamP
          reference: ../textbook.py:AdamP
          options: {lr: 1e-3, weight_decay: 0.1}
