# PPO with shared weights on the compiled simple_spread.
env: mpe/simple_spread
learner:
  name: ppo
  lr: {start: 0.003, end: 0, steps: 3_000_000}
  gamma: 0.9
  gae_lambda: 0.9
  entropy: 0.01
  epochs: 4
  minibatches: 4
model: {name: mlp, hidden: [64, 64], activation: tanh}
rollout: {envs: 128, length: 25}
stop: {steps: 3_000_000}
