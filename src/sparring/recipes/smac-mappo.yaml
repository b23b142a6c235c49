# MAPPO on SMAC's 3m. It needs StarCraft II, and has not been run on it.
env: smac/3m
learner:
  name: mappo
  lr: 0.0005
  epochs: 15
  minibatches: 1
  max_grad_norm: 10
model: {name: gru, hidden: [64, 64], activation: relu, window: 10}
rollout: {envs: 8, length: 400}
score: {metric: battle_won}
stop: {steps: 2_000_000}
