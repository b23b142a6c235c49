# AlphaZero on Connect Four, sized for an hour on two cores.
# In this variant of the observation, the stones of the player to move are always in one plane.
env: openspiel/connect_four(egocentric_obs_tensor=True)
learner:
  name: alphazero
  lr: {start: 0.002, end: 0.00005, steps: 3_200_000}
  opening: 0.45
  batch_size: 256
  # The game is compiled, so a new position costs little more than an old one.
  replay_ratio: 4
  replay_size: 400_000
model: {name: resnet, blocks: 3, channels: 32, hidden: [64]}
rollout: {envs: 512, length: 12, shards: 2}
stop: {steps: 3_200_000}
