name: sgdp
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        sgdp:
          candidate: pytorch_optimizer:SGDP
          reference: ../textbook.py:Sgdp
          options: {lr: 1e-2, momentum: 0.9, weight_decay: 1e-4}
