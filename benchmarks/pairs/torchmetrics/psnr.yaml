name: psnr
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        psnr:
          candidate: torchmetrics.functional.image:peak_signal_noise_ratio
          reference: plain.py:psnr
          inputs:
            preds: {shape: [batch, 3, height, width], dtype: uint8}
            target: {shape: [batch, 3, height, width], dtype: uint8}
          options: {data_range: 255}
          dtypes: [fp32]
          backward: false
