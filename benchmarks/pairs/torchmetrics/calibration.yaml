name: calibration
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        calibration:
          candidate: torchmetrics.functional.classification:binary_calibration_error
          reference: plain.py:calibration_error
          inputs:
            preds: {shape: [samples], range: [0, 1]}
            target: {shape: [samples], below: 2}
          dtypes: [fp32]
          backward: false
