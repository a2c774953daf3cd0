name: l2_warp
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        l2_warp:
          candidate: plain.py:fused_l2_warp
          reference: plain.py:l2_warp
          inputs: {loss: [], logits: [batch, seq, classes]}
          dtypes: [fp32]
