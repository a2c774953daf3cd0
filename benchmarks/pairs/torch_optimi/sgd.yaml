name: sgd
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        sgd:
          candidate: optimi:SGD
          reference: ../textbook.py:Sgd
          options: {lr: 1e-2, momentum: 0.9, weight_decay: 1e-4}
