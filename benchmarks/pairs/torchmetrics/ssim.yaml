name: ssim
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        ssim:
          candidate: torchmetrics.functional.image:structural_similarity_index_measure
          reference: plain.py:ssim
          inputs:
            preds: {shape: [batch, 3, height, width], range: [0, 1]}
            target: {shape: [batch, 3, height, width], range: [0, 1]}
          options: {data_range: 1.0}
          sizes: {batch: [1, 2], height: [11, 24], width: [11, 16, 37]}  # no smaller than the window
          dtypes: [fp32]
