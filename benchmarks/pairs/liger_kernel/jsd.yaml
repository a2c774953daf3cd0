name: jsd
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        jsd:
          candidate: plain.py:chunked_jsd
          reference: plain.py:jsd
          inputs:
            student: [rows, 8]
            student_weight: [classes, 8]
            teacher: {shape: [rows, 12], grad: false}
            teacher_weight: {shape: [classes, 12], grad: false}
            labels: {shape: [rows], below: classes}
          dtypes: [fp32]
