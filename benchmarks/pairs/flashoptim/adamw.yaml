name: adamw
stages:
  - name: equivalence
    with:
      device: cuda
      optimizers:
        adamw:
          candidate: plain.py:flash_adamw
          reference: torch.optim:AdamW
          simulator: ../../../jobs/flashoptim/flashsim.py:AdamW
          options: {lr: 1e-3, weight_decay: 0.0}
          variants:
            "24": {dtype: bf16, simulator_options: {master_weight_bits: 24}}
