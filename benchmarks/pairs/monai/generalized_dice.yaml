name: generalized_dice
stages:
  - name: equivalence
    with:
      device: cpu
      modules:
        generalized_dice:
          candidate: monai.losses:GeneralizedDiceLoss
          reference: plain.py:GeneralizedDiceLoss
          inputs:
            predicted: {shape: [batch, classes, voxels], range: [0, 1]}
            truth: {shape: [batch, classes, voxels], below: 2}
          dtypes: [fp32]
