name: rope
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        rope:
          candidate: plain.py:fused_rope
          reference: plain.py:rope
          inputs:
            q: [batch, kv_heads * group, seq, head]
            k: [batch, kv_heads, seq, head]
            cos: {shape: [batch, seq, head], range: [-1, 1], grad: false}
            sin: {shape: [batch, seq, head], range: [-1, 1], grad: false}
          sizes: {head: [64, 96], kv_heads: [1, 2], group: [1, 3]}
          dtypes: [fp32, bf16]
