name: causal_conv1d
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        causal_conv1d:
          candidate: fla.modules.convolution:causal_conv1d
          reference: plain.py:causal_conv1d
          inputs:
            x: [batch, seq, width]
            weight: [width, 4]
            bias: {shape: [width], optional: true}
          dtypes: [fp32, bf16]
