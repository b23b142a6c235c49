# A league on Connect Four. One network plays both sides, so it needs this variant of the game's observation, in which
# the stones of the player to move are always in one plane.
env: openspiel/connect_four(egocentric_obs_tensor=True)
method:
  name: league
  symmetric: true
  period: {steps: 400_000}
  self_play: 0.8
  forgotten: 0.05
  opponents: 2
  exploiter_pace: 0.06
  reset_to: main
  patience: 3
learner:
  name: ppo
  lr: {start: 0.002, end: 0.0002, steps: 9_000_000}
  entropy: {start: 0.2, end: 0.1, steps: 9_000_000}
  gamma: 0.9
  gae_lambda: 0.6
  epochs: 1
  minibatches: 8
  share_encoder: false
model: {name: cnn, grid: [3, 6, 7], channels: [24, 24], hidden: [96], activation: relu}
rollout: {envs: 512, length: 8, batches: 8}
stop: {steps: 10_000_000}
