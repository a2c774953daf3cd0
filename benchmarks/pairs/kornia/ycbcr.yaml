name: ycbcr
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        ycbcr:
          candidate: kornia.color:ycbcr_to_rgb
          reference: plain.py:ycbcr_to_rgb
          inputs:
            image: {shape: [batch, 3, height, width], range: [0, 1]}
          dtypes: [fp32]
