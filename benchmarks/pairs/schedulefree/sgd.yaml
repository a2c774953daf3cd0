name: sgd
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        sgd:
          candidate: schedulefree:SGDScheduleFree
          reference: ../textbook.py:ScheduleFreeSgd
          options: {lr: 1.0, weight_decay: 1e-4, warmup_steps: 10}
