name: liger
description: Liger's main Triton kernels against plain PyTorch, and a scan of all that its tests reach.
upstream: liger-kernel==0.8.7
timeout: 20m

stages:
  - name: env
    required: true
    with: {device: cuda}

  - name: install
    required: true
    with: {requirements: [transformers]}  # every file of Liger's tests imports it

  # Triton compiles a kernel again for each dtype, block size and most options. So the four kernels that come first get
  # every size and dtype, and the others list theirs.
  - name: equivalence
    with:
      device: cuda
      kernels:
        layer_norm:
          candidate: liger_calls.py:layer_norm
          reference: liger_references.py:layer_norm
          inputs: {x: [rows, width], weight: [width], bias: [width]}
        rms_norm:
          candidate: liger_calls.py:rms_norm
          reference: liger_references.py:rms_norm
          inputs:
            x: [rows, width]
            weight: {shape: [width], optional: true}
          options: {offset: [0.0, 1.0], casting_mode: [llama, gemma, none]}
          in_place: [grad_output]  # documented: the backward pass reuses its memory
          huge: true
          timing: {rows: 8192, width: 4096}
        cross_entropy:
          candidate: liger_calls.py:cross_entropy
          reference: liger_references.py:cross_entropy
          inputs:
            logits: [rows, classes]
            target: {shape: [rows], below: classes}
          options: &loss_options
            reduction: [none, mean, sum]
            label_smoothing: [0.0, 0.1]
            z_loss: [0.0, 0.1]
            softcap: [null, 2.0]
        swiglu:
          candidate: liger_calls.py:swiglu
          reference: liger_references.py:swiglu
          inputs: {gate: [rows, width], up: [rows, width]}

        gemma_rms_norm:
          candidate: liger_calls.py:rms_norm
          reference: liger_references.py:rms_norm
          inputs: {x: [rows, width], weight: [width]}
          options: {offset: 1.0, casting_mode: gemma, in_place: false}
          dtypes: [fp32, bf16]
          sizes: {rows: [7, 257], width: [200, 2304]}
        # From 32,768 narrow rows on, as in a norm of each head, other Triton kernels run.
        head_rms_norm:
          candidate: liger_calls.py:rms_norm
          reference: liger_references.py:rms_norm
          inputs: {x: [rows, width], weight: [width]}
          options: {eps: 1e-6, offset: 0.0, casting_mode: [llama, gemma], in_place: false}
          dtypes: [bf16]
          sizes: {rows: [32771], width: [12]}
        add_rms_norm:
          candidate: liger_calls.py:add_rms_norm
          reference: liger_references.py:add_rms_norm
          inputs: {x: [rows, width], residual: [rows, width], weight: [width]}
          options: {offset: [0.0, 1.0], casting_mode: [llama, gemma]}
          dtypes: [fp32, bf16]
          sizes: {rows: [7, 257], width: [200, 4096]}
        weighted_cross_entropy:
          candidate: liger_calls.py:cross_entropy
          reference: liger_references.py:cross_entropy
          inputs:
            logits: [rows, classes]
            target: {shape: [rows], below: classes}
            class_weight: {shape: [classes], range: [0.25, 2], grad: false}
          options: *loss_options
          dtypes: [fp32, bf16]
          sizes: {rows: [7], classes: [101, 50257]}
        linear_cross_entropy:
          candidate: liger_calls.py:linear_cross_entropy
          reference: liger_references.py:linear_cross_entropy
          inputs:
            x: [rows, width]
            weight: {shape: [classes, width], range: [-0.5, 0.5]}
            target: {shape: [rows], below: classes}
            bias: {shape: [classes], optional: true}
            class_weight: {shape: [classes], range: [0.25, 2], grad: false, optional: true}
          options:
            reduction: [mean, sum, none]
            label_smoothing: [0.0, 0.1]
            z_loss: [0.0, 0.1]
            softcap: [null, 2.0]
            sums_in_fp32: [false, true]
          dtypes: [fp32, bf16]
          sizes: {rows: [1, 13], width: [24], classes: [101, 4099]}  # 4 chunks of rows, and one for each row
        kl_divergence:
          candidate: liger_calls.py:kl_divergence
          reference: liger_references.py:kl_divergence
          inputs:
            log_q: {shape: [rows, classes], range: [-8, 0]}
            p: {shape: [rows, classes], range: [0, 1], grad: false}
          options: {reduction: [batchmean, none, mean, sum], log_target: [false, true]}
          dtypes: [fp32, bf16]
          sizes: {rows: [7], classes: [101, 20011]}
        jsd:
          candidate: liger_calls.py:jsd
          reference: liger_references.py:jsd
          inputs:
            log_q: {shape: [rows, classes], range: [-8, 0]}
            log_p: {shape: [rows, classes], range: [-8, 0], grad: false}
            labels: {shape: [rows], below: classes, optional: true}
          options: {beta: [0.5, 0.0, 0.1, 1.0]}
          dtypes: [fp32, bf16]
          sizes: {rows: [7], classes: [101, 4099]}
        scaled_swiglu:
          candidate: liger_calls.py:scaled_swiglu
          reference: liger_references.py:scaled_swiglu
          inputs: {gate: [rows, width], up: [rows, width]}
          options: {gate_multiplier: 0.7, down_multiplier: 1.3}
          dtypes: [fp32, bf16]
          sizes: {rows: [7], width: [200]}
        geglu:
          candidate: liger_calls.py:geglu
          reference: liger_references.py:geglu
          inputs: {gate: [rows, width], up: [rows, width]}
          dtypes: [fp32, bf16]
          sizes: {rows: [1, 7], width: [1, 200, 14336]}
        rope:
          candidate: liger_calls.py:rope
          reference: liger_references.py:rope
          inputs:
            q: [batch, seq, kv_heads * group, head]
            k: [batch, seq, kv_heads, head]
            cos: {shape: [batch, seq, head / 2], range: [-1, 1], grad: false}
            sin: {shape: [batch, seq, head / 2], range: [-1, 1], grad: false}
          options: {shared_angles: [false, true], half_rotary: [false, true]}
          dtypes: [fp32, bf16]
          sizes: {batch: [1, 2], seq: [1, 9], kv_heads: [3], group: [2], head: [80, 128]}
    known:                            # each `error` is twice what was measured
      inputs_unchanged/cross_entropy/*: &overwritten_logits
        reason: the forward pass leaves the gradient in the caller's logits
        outcome: wrong
        tensor: logits
        message: of its elements were changed
      inputs_unchanged/weighted_cross_entropy/*: *overwritten_logits
      backward/cross_entropy/*: &strided_logits
        reason: the gradient is wrong when the rows of the logits are not contiguous
        outcome: wrong
        tensor: gradient of logits
        error: 23
        where: {layout: [transposed, strided], layout_of: logits}
      backward/weighted_cross_entropy/*: *strided_logits
      "*/cross_entropy/masked/*": &masked_block
        reason: the loss is NaN when the first 32,768 logits of a row are -inf
        outcome: wrong
        tensor: [output, gradient of logits]
        where: {values: -inf first, values_of: logits, classes: [50257, 131072]}
        message: non-finite
      "*/weighted_cross_entropy/masked/*": *masked_block
      backward/linear_cross_entropy/*:
        - reason: a second backward pass scales the saved gradients again
          outcome: wrong
          tensor: [gradient of x, gradient of weight, gradient of bias]
          error: 3.4
          where: {call: twice}
        - &only_with_the_input
          reason: the weight and the bias get no gradient unless the input wants one
          outcome: wrong
          tensor: [gradient of weight, gradient of bias]
          error: 2
          where: {only_grad: [weight, bias]}
      inputs_unchanged/*glu/*:
        reason: the backward pass leaves the gradients in the caller's inputs
        outcome: wrong
        tensor: [gate, up]
        message: of its elements were changed
      backward/*glu/*:
        reason: a second backward pass reads those gradients as its inputs
        outcome: wrong
        tensor: [gradient of gate, gradient of up]
        error: 2.7
        where: {call: twice}
      inputs_unchanged/rope/*: &turned_in_place
        reason: queries, keys and their upstream gradients are turned in place
        outcome: wrong
        tensor: [q, k]
        message: of its elements were changed
      grad_output_unchanged/rope/*: {<<: *turned_in_place, tensor: grad_output of *}

  - name: scan
    with:
      device: cuda
      # These import `datasets` and CUTLASS.
      ignore: [test/convergence, test/cutedsl/test_fused_scaled_cross_entropy_forward_fragment_sm90.py]
      functions:
        "*score_centering": {surrogate: true}  # a policy gradient, which is not the derivative of the loss
        LigerFusedLinearGRPOFunction: {surrogate: true}  # likewise: its old policy is by default a detached copy of the new
    # Only the wrong results that have been confirmed. Its crashes and its writes to inputs still fail this stage.
    known:
      backward/*LUMulFunction/twice/*: &second_pass
        reason: a second backward pass reads what the first one overwrote or scaled
        outcome: wrong
        tensor: gradient of *
        error: 2.9
      backward/LigerMLPFunction/twice/*: {<<: *second_pass, error: 37}
      backward/LigerFusedLinearCrossEntropyFunction/twice/*: {<<: *second_pass, error: 4.2}
      backward/LigerFusedLinearKLDivFunction/twice/*: {<<: *second_pass, error: 3.4}
      backward/fused_linear_jsd.LigerFusedLinearJSDFunction/twice/*: {<<: *second_pass, error: 3.4}
      backward/LigerVocabParallelCEFunction/twice/*: {<<: *second_pass, error: 0.26}
      backward/LigerCrossEntropyFunction/*:
        <<: *strided_logits
        tensor: gradient of _input
        error: 510
        where: {layout: [transposed, strided], layout_of: _input}
      backward/LigerFusedLinearCrossEntropyFunction/*: *only_with_the_input
      "*/compute_routing_metadata/*":
        - &strided_indices
          reason: it takes its indices to be contiguous, which its one caller ensures
          outcome: wrong
          tensor: output[?]
          error: 2
          where: {layout_of: topk_indices}
        - {<<: *strided_indices, tensor: ["output[5]", "output[6]"], error: null}  # their lengths change
