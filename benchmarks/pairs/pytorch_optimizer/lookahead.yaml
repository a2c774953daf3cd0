name: lookahead
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        lookahead:
          candidate: plain.py:lookahead
          reference: ../textbook.py:Lookahead
          options: {lr: 1e-2, momentum: 0.9}
