# DQN with one network for both players of Hanabi. Each sees only its own observation.
env: openspiel/hanabi
teams: one
learner:
  name: dqn
  lr: {start: 0.0004, end: 0.00002}
  gamma: 0.97
  n_step: 1
  duelling: true
  batch_size: 256
  replay_ratio: 3
  replay_size: 400_000
  target_every: 500
  epsilon_steps: 50_000
  # Three wrong cards lose every point, so random moves must be rare.
  epsilon_end: 0.002
model: {name: mlp, hidden: [128, 128], activation: relu}
rollout: {envs: 64, length: 16}
# A checkpoint holds the replay buffer, which is large.
checkpoint: {seconds: 300}
stop: {seconds: 1800}
