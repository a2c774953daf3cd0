name: split
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        split:
          candidate: plain.py:split_and_rebuild
          reference: torch:clone
          inputs: {weights: [rows, width]}
          dtypes: [fp32]
          backward: false
          tolerance: 1e-4  # a bf16 weight and an int8 correction keep about 16 bits
          huge: true
