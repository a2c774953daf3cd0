name: lion
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        lion:
          candidate: pytorch_optimizer:Lion
          reference: ../textbook.py:Lion
          options: {lr: 1e-4, weight_decay: 0.1}
