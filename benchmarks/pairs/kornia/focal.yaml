name: focal
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        focal:
          candidate: kornia.losses:focal_loss
          reference: plain.py:focal_loss
          inputs:
            logits: [batch, classes, pixels]
            target: {shape: [batch, pixels], below: classes}
          options: {alpha: 0.5, reduction: sum}  # the alpha of the documentation's example
          dtypes: [fp32]
