name: adopt
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        adopt:
          candidate: pytorch_optimizer:ADOPT
          reference: ../textbook.py:Adopt
          options: {lr: 1e-3}
