# QMIX on the compiled simple_spread.
env: mpe/simple_spread
learner:
  name: qmix
  lr: {start: 0.002, end: 0.0001, steps: 600_000}
  gamma: 0.9
  replay_ratio: 8
  epsilon_steps: 100_000
rollout: {envs: 64, length: 25}
stop: {steps: 600_000}
