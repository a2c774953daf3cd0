name: rms_norm
stages:
  - name: equivalence
    with:
      device: cpu
      modules:
        rms_norm:
          candidate: plain.py:timm_rms_norm
          reference: plain.py:rms_norm
          inputs: {x: [rows, 96]}
          dtypes: [fp32, bf16]
