name: exact_match
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        exact_match:
          candidate: torchmetrics.functional.classification:multilabel_exact_match
          reference: plain.py:exact_match
          inputs:
            preds: {shape: [samples, 3], range: [0, 1]}
            target: {shape: [samples, 3], below: 2}
          options: {num_labels: 3}
          dtypes: [fp32]
          backward: false
