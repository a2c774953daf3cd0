name: multi_query
stages:
  - name: equivalence
    with:
      device: cpu
      modules:
        multi_query:
          candidate: plain.py:timm_multi_query
          reference: plain.py:MultiQueryAttention
          inputs: {x: [batch, 12, height, width]}
          sizes: {height: [1, 4], width: [1, 5, 16]}
          dtypes: [fp32]
