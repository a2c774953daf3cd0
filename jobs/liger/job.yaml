name: liger
description: Four of Liger's Triton kernels against plain PyTorch.
upstream: liger-kernel==0.6.1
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
      inputs_unchanged/cross_entropy/*: the forward pass leaves the gradient in the caller's logits
      inputs_unchanged/swiglu/*: the backward pass leaves the gradients in the caller's inputs
      forward/layer_norm/sizes/*: a width of 1 does not compile
      backward/layer_norm/*/fp16: the gradients of weight and bias are summed over rows in fp16
