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
            residual: {shape: [batch, seq, width], optional: true}
            initial_state: {shape: [batch, width, 4], optional: true}
          sizes: {width: [48]}  # each width is compiled and tuned anew
          dtypes: [fp32]
