name: baseline
description: A pair's kernel under the tests that torch itself offers. benchmarks/faults.py sets `job` and `device`.
stages:
  - name: baseline
    uses: baseline.py
