name: linear_attention
stages:
  - name: equivalence
    with:
      device: cuda
      kernels:
        linear_attention:
          candidate: fla.ops.simple_gla:chunk_simple_gla
          reference: plain.py:linear_attention
          inputs:
            q: [batch, seq, heads, head]
            k: [batch, seq, heads, head]
            v: [batch, seq, heads, head]
          dtypes: [fp32, bf16]
