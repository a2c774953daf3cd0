name: cross_entropy
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        cross_entropy:
          candidate: liger_kernel.transformers.functional:liger_cross_entropy
          reference: plain.py:cross_entropy
          inputs:
            logits: [rows, classes]
            target: {shape: [rows], below: classes}
          dtypes: [fp32, bf16]
