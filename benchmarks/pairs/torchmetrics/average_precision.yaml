name: average_precision
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        average_precision:
          candidate: torchmetrics.functional.classification:binary_average_precision
          reference: plain.py:average_precision
          inputs:
            preds: {shape: [samples], range: [0, 1]}
            target: {shape: [samples], below: 2}
          dtypes: [fp32]
          backward: false
