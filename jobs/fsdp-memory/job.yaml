name: fsdp-memory
description: Memory under FSDP2, for each mix of activation checkpointing, torch.compile and a dispatch mode
timeout: 1h
stages:
  - name: env
    required: true

  - name: memory
    with:
      device: cuda
      ranks: 1                        # one for each GPU: --set memory.with.ranks=8
      model: {layers: 12, width: 768, heads: 12}
      context: 1024
      variants:
        plain: &fsdp {parallel: fsdp2, mixed_precision: true, meta_init: true}
        ac: {<<: *fsdp, activation_checkpointing: true}
        compiled: {<<: *fsdp, compile: true}
        ac_compiled: {<<: *fsdp, activation_checkpointing: true, compile: true}
        observed: {<<: *fsdp, dispatch_mode: true}
        ac_observed: {<<: *fsdp, activation_checkpointing: true, dispatch_mode: true}
        compiled_observed: {<<: *fsdp, compile: true, dispatch_mode: true}
        ac_compiled_observed: {<<: *fsdp, activation_checkpointing: true, compile: true, dispatch_mode: true}
