name: flashoptim-full
description: FlashOptim on GPT-2 124M with the paper's recipe, for 262M tokens a run and three seeds
upstream: git+https://github.com/databricks/flashoptim@43548ceebbbdb869c4ea9db7b21bba1cf9ae7004
package: flashoptim
timeout: 4h
env: {TRITON_CACHE_AUTOTUNING: 1}  # processes share their tuning; safe here, as no tuning key holds a dtype

claims:
  - {claim: AdamW needs 7 bytes per parameter and the scales, claimed: "7", stage: memory, metric: flash_adamw.bytes_per_param, max: 7.2}
  - {claim: Gradient release brings that to 5, claimed: "5", stage: memory, metric: flash_adamw_gr.bytes_per_param, max: 5.2}
  - {claim: SGD needs 6 bytes per parameter and the scales, claimed: "6", stage: memory, metric: flash_sgd.bytes_per_param, max: 6.1}
  - {claim: GPT-2 reaches the same loss as with AdamW, claimed: 3.265 against 3.263, stage: train, checks: flash.tracks_ref}

stages:
  - name: env
    required: true

  - name: install
    required: true

  - name: memory
    timeout: 20m
    with:
      device: cuda
      model: &gpt2 {layers: 12, width: 768, heads: 12}
      context: 1024
      variants:
        adamw: {bytes_per_param: 16}
        flash_adamw: {optimizer: flashoptim:FlashAdamW, dtype: bf16, bytes_per_param: 7.125}
        flash_adamw_gr:
          optimizer: flashoptim:FlashAdamW
          dtype: bf16
          release: flashoptim:enable_gradient_release
          bytes_per_param: 5.125
        sgd: {optimizer: torch.optim:SGD, options: &sgd {lr: 0.01, momentum: 0.9}, bytes_per_param: 12}
        flash_sgd: {optimizer: flashoptim:FlashSGD, options: *sgd, dtype: bf16, bytes_per_param: 6.0625}
        lion:                         # torch has no Lion
          optimizer: ../flashoptim/flashsim.py:Lion
          options: {lr: 1e-4, quantize: false}
          bytes_per_param: 12
        flash_lion: {optimizer: flashoptim:FlashLion, options: {lr: 1e-4}, dtype: bf16, bytes_per_param: 6.0625}

  - name: train
    with:
      device: cuda
      data:
        - hf://datasets/kjj0/fineweb10B-gpt2@889765ea1f903759787add96995d81171b632d0c/fineweb_train_000001.bin
        - hf://datasets/kjj0/fineweb10B-gpt2@889765ea1f903759787add96995d81171b632d0c/fineweb_train_000002.bin
        - hf://datasets/kjj0/fineweb10B-gpt2@889765ea1f903759787add96995d81171b632d0c/fineweb_train_000003.bin
      val_data: hf://datasets/kjj0/fineweb10B-gpt2@889765ea1f903759787add96995d81171b632d0c/fineweb_val_000000.bin#sha256=5b95c8e0966f0861685b307b23dc5ae42b228ef74b28cb499784ae021f201640
      val_tokens: 1048576
      model: *gpt2
      # The budget: 2,000 steps of 131,072 tokens. That is far short of the paper's final loss.
      steps: 2000
      context: 1024
      batch: 16
      accumulate: 8
      seeds: [0, 1, 2]
      lr: 6e-4
      warmup: 100
      clip: 1.0
      options: {betas: [0.9, 0.95], weight_decay: 0.1}
      arms:
        ref: {options: {fused: true}, compile: model}
        flash: {optimizer: flashoptim:FlashAdamW, dtype: bf16, compile: model}
