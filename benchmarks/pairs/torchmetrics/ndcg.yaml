name: ndcg
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        ndcg:
          candidate: torchmetrics.functional.retrieval:retrieval_normalized_dcg
          reference: plain.py:ndcg
          inputs:
            preds: [documents]
            target: {shape: [documents], below: 4}
          dtypes: [fp32]
          backward: false
