name: rms_norm
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        rms_norm:
          candidate: liger_kernel.transformers.functional:liger_rms_norm
          reference: plain.py:rms_norm
          inputs: {x: [rows, width], weight: [width]}
          options: {eps: 1e-6}
          in_place: [grad_output]  # documented: the backward pass reuses its memory
          dtypes: [fp32, bf16]
          huge: true
