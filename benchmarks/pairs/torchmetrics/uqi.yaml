name: uqi
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        uqi:
          candidate: torchmetrics.functional.image:universal_image_quality_index
          reference: plain.py:uqi
          inputs:
            preds: {shape: [batch, 3, height, width], range: [0, 1]}
            target: {shape: [batch, 3, height, width], range: [0, 1]}
          sizes: {batch: [1, 2], height: [11, 24], width: [11, 16, 37]}  # no smaller than the window
          dtypes: [fp32]
