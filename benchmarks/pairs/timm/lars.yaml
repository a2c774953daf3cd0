name: lars
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        lars:
          candidate: timm.optim.lars:Lars
          reference: ../textbook.py:Lars
          options: {lr: 1.0, momentum: 0.9, weight_decay: 1e-4}
