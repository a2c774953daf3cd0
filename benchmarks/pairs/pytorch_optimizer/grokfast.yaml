name: grokfast
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        grokfast:
          candidate: pytorch_optimizer:GrokFastAdamW
          reference: ../textbook.py:GrokFast
          options: {lr: 1e-3, weight_decay: 0.1}
