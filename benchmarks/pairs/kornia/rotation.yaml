name: rotation
stages:
  - name: equivalence
    with:
      device: cpu
      kernels:
        rotation:
          candidate: kornia.geometry.conversions:axis_angle_to_rotation_matrix
          reference: plain.py:rotation
          inputs: {axis_angle: [rotations, 3]}
          dtypes: [fp32]
