name: linear_cross_entropy
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        linear_cross_entropy:
          candidate: liger_kernel.transformers.functional:liger_fused_linear_cross_entropy
          reference: plain.py:linear_cross_entropy
          inputs:
            hidden: [rows, width]
            weight: [classes, width]
            target: {shape: [rows], below: classes}
            bias: {shape: [classes], optional: true}
          sizes: {width: [16, 72]}
          dtypes: [fp32, bf16]
