name: dice
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        dice:
          candidate: kornia.losses:dice_loss
          reference: plain.py:dice_loss
          example: plain.py:dice_example
          dtypes: [fp32]
