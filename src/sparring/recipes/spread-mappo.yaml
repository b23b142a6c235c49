# MAPPO on the compiled simple_spread.
env: mpe/simple_spread
learner:
  name: mappo
  lr: {start: 0.003, end: 0, steps: 2_000_000}
  gamma: 0.9
  gae_lambda: 0.9
rollout: {envs: 128, length: 25}
stop: {steps: 2_000_000}
