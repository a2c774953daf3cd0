name: accuracy
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        accuracy:
          candidate: torchmetrics.functional.classification:multiclass_accuracy
          reference: plain.py:accuracy
          inputs:
            preds: [samples, 7]
            target: {shape: [samples], below: 7}
          options: {num_classes: 7, average: micro}
          dtypes: [fp32]
          backward: false
