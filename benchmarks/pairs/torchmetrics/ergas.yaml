name: ergas
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        ergas:
          candidate: torchmetrics.functional.image:error_relative_global_dimensionless_synthesis
          reference: plain.py:ergas
          inputs:
            preds: {shape: [batch, 3, height, width], range: [0, 1]}
            target: {shape: [batch, 3, height, width], range: [0, 1]}
          dtypes: [fp32]
