name: compile-soak
description: Soak torch.compile for 800 steps in four modes, to find late hangs, recompiles and leaks
timeout: 1h
stages:
  - name: env
    required: true

  - name: soak
    uses: train
    with:
      data: pydoc:topics              # needs no network; any token shard will do
      steps: 800
      # Losses are compared too, so the model is small enough not to learn this text by heart.
      model: {layers: 2, width: 128, heads: 4}
      context: 128
      patience: 60s
      options: {betas: [0.9, 0.95], weight_decay: 0.1}
      arms:
        eager: {cuda_graph: false}
        model: {compile: model, fullgraph: true}
        optimizer: {compile: optimizer}
        both: {compile: both, fullgraph: true}
