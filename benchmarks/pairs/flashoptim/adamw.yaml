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
          state: ../../../jobs/flashoptim/flashoptim_adapter.py:plain_state
          options: {lr: 1e-3, betas: [0.9, 0.999], weight_decay: 0.0}  # the second beta is 0.99 by default in 0.1.0
          variants:
            "24": {dtype: bf16, simulator_options: {master_weight_bits: 24}}
