name: adam
stages:
  - name: equivalence
    with:
      device: cuda
      optimizers:
        adam:
          candidate: flashoptim:FlashAdam
          reference: torch.optim:Adam
          simulator: ../../../jobs/flashoptim/flashsim.py:Adam
          state: ../../../jobs/flashoptim/flashoptim_adapter.py:plain_state
          options: {lr: 1e-3, weight_decay: 0.1}
          variants:
            fused: {candidate_options: {master_weight_bits: null}}
            unfused: {candidate_options: {master_weight_bits: null, fused: false}}
