name: fft
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        fft:
          candidate: monai.data.fft_utils:fftn_centered
          reference: plain.py:centred_fft
          inputs: {image: [batch, height, width, 2]}
          options: {spatial_dims: 2}
          dtypes: [fp32]
