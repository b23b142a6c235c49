# QMIX on SMAX's 2s3z, against the scripted enemy.
env: smax/2s3z
learner:
  name: qmix
  lr: {start: 0.0005, end: 0.00005, steps: 1_000_000}
  gamma: 0.99
  n_step: 5
  max_grad_norm: 10
  replay_ratio: 4
  replay_size: 200_000
  warmup: 10_000
  target_every: 200
  epsilon_steps: 150_000
model: {name: mlp, hidden: [128, 64], activation: relu}
rollout: {envs: 64, length: 32}
eval: {every: 250_000, episodes: 128, greedy: true}
score: {metric: battle_won}
stop: {steps: 1_000_000}
