# MAPPO on SMACv2's protoss_5_vs_5. It needs StarCraft II, and has not been run on it.
env: smacv2/protoss_5_vs_5
learner:
  name: mappo
  lr: 0.0005
  epochs: 5
  minibatches: 1
  max_grad_norm: 10
model: {name: gru, hidden: [64, 64], activation: relu, window: 10}
rollout: {envs: 8, length: 400}
score: {metric: battle_won}
stop: {steps: 10_000_000}
