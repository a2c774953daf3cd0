name: rgba
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        rgba:
          candidate: kornia.color:rgba_to_rgb
          reference: plain.py:rgba_to_rgb
          inputs:
            image: {shape: [batch, 4, height, width], range: [0, 1]}
          dtypes: [fp32]
