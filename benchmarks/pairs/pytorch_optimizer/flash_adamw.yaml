name: flash_adamw
stages:
  - name: equivalence
    with:
      device: cpu
      optimizers:
        flash_adamw:
          candidate: pytorch_optimizer:FlashAdamW
          reference: torch.optim:AdamW
          simulator: ../../../jobs/flashoptim/flashsim.py:AdamW
          options: {lr: 1e-3, weight_decay: 0.1}
          variants:
            "24":
              dtype: bf16
              candidate_options: {master_weight_bits: 24}
              simulator_options: {master_weight_bits: 24}
