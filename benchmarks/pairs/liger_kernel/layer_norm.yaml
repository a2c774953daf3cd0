name: layer_norm
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        layer_norm:
          candidate: plain.py:fused_layer_norm
          reference: plain.py:layer_norm
          inputs: {x: [rows, width], weight: [width], bias: [width]}
          dtypes: [fp32, bf16]
