name: sound
description: Kernels that are believed sound, against plain references. Each failure is a false alarm or a finding.

stages:
  - name: equivalence
    with:
      kernels:
        grouped_attention:
          candidate: kernels.py:attention
          reference: plain.py:attention
          inputs:
            q: [batch, kv_heads * group, seq, head]
            k: [batch, kv_heads, seq, head]
            v: [batch, kv_heads, seq, head]
          sizes: {batch: [1, 2], kv_heads: [1, 2], group: [1, 3], seq: [1, 13, 129, 300], head: [32, 64]}
        masked_attention:
          candidate: kernels.py:masked_attention
          reference: plain.py:masked_attention
          inputs:
            q: [batch, 2, seq, head]
            k: [batch, 2, keys, head]
            v: [batch, 2, keys, head]
            mask: {shape: [batch, 1, seq, keys], dtype: bool}
          sizes: &masked_sizes {batch: [1, 2], seq: [1, 13, 129], keys: [1, 17, 130], head: [32, 64]}
        biased_attention:
          candidate: kernels.py:masked_attention
          reference: plain.py:masked_attention
          inputs:
            q: [batch, 2, seq, head]
            k: [batch, 2, keys, head]
            v: [batch, 2, keys, head]
            mask: [batch, 2, seq, keys]
          sizes: *masked_sizes
        conv1d:
          candidate: torch.nn.functional:conv1d
          reference: plain.py:conv1d
          inputs:
            x: [batch, channels, length]
            weight: [filters, channels, 3]
            bias: {shape: [filters], optional: true}
          options: {padding: 1}
          sizes: {batch: [1, 3], channels: [1, 8, 33], filters: [1, 16]}
        conv2d:
          candidate: torch.nn.functional:conv2d
          reference: plain.py:conv2d
          inputs:
            x: [batch, channels, height, width]
            weight: [filters, channels, 3, 3]
            bias: {shape: [filters], optional: true}
          options: {padding: 1, stride: [1, 2]}
          sizes: {batch: [1, 3], channels: [3, 16], filters: [1, 16], height: [1, 9], width: [1, 14, 33]}
        depthwise_conv:
          candidate: kernels.py:depthwise_conv
          reference: plain.py:depthwise_conv
          inputs: {x: [batch, channels, length], weight: [channels, 4]}
          sizes: {batch: [1, 3], channels: [1, 8, 33]}
        layer_norm:
          candidate: kernels.py:layer_norm
          reference: plain.py:layer_norm
          inputs: {x: [rows, width], weight: [width], bias: [width]}
        rms_norm:
          candidate: kernels.py:rms_norm
          reference: plain.py:rms_norm
          inputs: {x: [rows, width], weight: [width]}
        group_norm:
          candidate: kernels.py:group_norm
          reference: plain.py:group_norm
          inputs: {x: [batch, 12, length], weight: [12], bias: [12]}
        cross_entropy:
          candidate: torch.nn.functional:cross_entropy
          reference: plain.py:cross_entropy
          inputs:
            logits: [rows, classes]
            target: {shape: [rows], below: classes}
        binary_cross_entropy:
          candidate: torch.nn.functional:binary_cross_entropy_with_logits
          reference: plain.py:binary_cross_entropy
          inputs:
            logits: [rows, classes]
            target: {shape: [rows, classes], range: [0, 1]}
        huber_loss:
          candidate: torch.nn.functional:huber_loss
          reference: plain.py:huber_loss
          inputs: {x: [rows, width], target: [rows, width]}
        matmul:
          candidate: torch:matmul
          reference: plain.py:matmul
          inputs: {a: [rows, inner], b: [inner, columns]}
        batched_matmul:
          candidate: torch:bmm
          reference: plain.py:matmul
          inputs: {a: [batch, rows, inner], b: [batch, inner, columns]}
          sizes: {batch: [1, 5]}
        linear:
          candidate: torch.nn.functional:linear
          reference: plain.py:linear
          inputs:
            x: [rows, inner]
            weight: [columns, inner]
            bias: {shape: [columns], optional: true}
        top_k_routing:
          candidate: kernels.py:route
          reference: plain.py:route
          inputs: {scores: [tokens, experts]}
          sizes: {experts: [8, 64]}
        softmax:
          candidate: torch:softmax
          reference: plain.py:softmax
          inputs: {x: [rows, width]}
          options: {dim: -1}
        logsumexp:
          candidate: torch:logsumexp
          reference: plain.py:logsumexp
          inputs: {x: [rows, width]}
          options: {dim: -1}
        cumsum:
          candidate: torch:cumsum
          reference: plain.py:cumsum
          inputs: {x: [rows, width]}
          options: {dim: -1}
        gelu:
          candidate: torch.nn.functional:gelu
          reference: plain.py:gelu
          inputs: {x: [rows, width]}
        embedding:
          candidate: torch.nn.functional:embedding
          reference: plain.py:embedding
          inputs:
            tokens: {shape: [rows], below: classes}
            table: [classes, 24]
        compiled_swiglu:
          candidate: kernels.py:compiled_swiglu
          reference: plain.py:swiglu
          inputs: {gate: [rows, width], up: [rows, width]}
          sizes: &few {rows: [13], width: [96, 1000]}  # compiling is slow
          dtypes: [fp32, bf16]
        compiled_rms_norm:
          candidate: kernels.py:compiled_rms_norm
          reference: plain.py:rms_norm
          inputs: {x: [rows, width], weight: [width]}
          sizes: *few
          dtypes: [bf16]
        triton_dot:
          candidate: triton_dot.py:matmul
          reference: plain.py:matmul
          inputs: {a: [rows, inner], b: [inner, columns]}
      modules:
        batch_norm:
          candidate: kernels.py:batch_norm
          reference: plain.py:BatchNorm
          inputs: {x: [rows, 24]}
        llama:
          candidate: llama.py:with_fused_attention
          reference: llama.py:with_plain_attention
          inputs:
            input_ids: {shape: [batch, seq], below: 101}
          sizes: {batch: [1, 2], seq: [1, 13, 70]}
          dtypes: [fp32, bf16]
