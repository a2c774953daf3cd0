name: liger
description: Four of Liger's Triton kernels against plain PyTorch.
upstream: liger-kernel==0.8.7
timeout: 20m

stages:
  - name: env
    required: true
    with: {device: cuda}

  - name: install
    required: true

  - name: equivalence
    with:
      device: cuda
      kernels:
        layer_norm:
          candidate: liger_pairs.py:fused_layer_norm
          reference: liger_pairs.py:plain_layer_norm
          inputs: {x: [rows, width], weight: [width], bias: [width]}
        rms_norm:
          candidate: liger_pairs.py:fused_rms_norm
          reference: liger_pairs.py:plain_rms_norm
          inputs: {x: [rows, width], weight: [width]}
          in_place: [grad_output]  # documented: the backward pass reuses its memory
          huge: true
          timing: {rows: 8192, width: 4096}
        cross_entropy:
          candidate: liger_pairs.py:fused_cross_entropy
          reference: liger_pairs.py:plain_cross_entropy
          inputs:
            logits: [rows, classes]
            target: {shape: [rows], below: classes}
        swiglu:
          candidate: liger_pairs.py:fused_swiglu
          reference: liger_pairs.py:plain_swiglu
          inputs: {gate: [rows, width], up: [rows, width]}
    known:
      inputs_unchanged/cross_entropy/*:
        reason: the forward pass leaves the gradient in the caller's logits
        outcome: wrong
        message: logits
      backward/cross_entropy/*:
        reason: the gradient is wrong when the rows of the logits are not contiguous
        outcome: wrong
        where: {layout: [transposed, strided], layout_of: logits}
      inputs_unchanged/swiglu/*:
        reason: the backward pass leaves the gradients in the caller's inputs
        outcome: wrong
      backward/swiglu/*:
        reason: a second backward pass reads those gradients as its inputs
        outcome: wrong
        where: {call: twice}
