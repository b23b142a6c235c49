# PPO swings Gymnasium's pendulum up.
env: gymnasium/Pendulum-v1
learner:
  name: ppo
  lr: {start: 0.001, end: 0, steps: 200_000}
  gamma: 0.95
  entropy: 0
  epochs: 10
  normalize_values: true
stop: {steps: 200_000}
