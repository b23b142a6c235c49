# MADDPG on the compiled simple_spread.
env: mpe/simple_spread
learner:
  name: maddpg
  lr: {start: 0.003, end: 0.0001, steps: 600_000}
  gamma: 0.9
  n_step: 1
  tau: 0.05
  replay_ratio: 8
  output_penalty: 0.005
rollout: {envs: 64, length: 25}
stop: {steps: 600_000}
