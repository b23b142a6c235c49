# AlphaZero on Connect Four, sized for an hour on two cores.
# In this variant of the observation, the stones of the player to move are always in one plane.
env: openspiel/connect_four(egocentric_obs_tensor=True)
learner:
  name: alphazero
  lr: {start: 0.002, end: 0.00005, steps: 1_800_000}
  simulations: 32
  opening: 0.3
model: {name: resnet, blocks: 3, channels: 32, hidden: [64]}
rollout: {envs: 512, length: 12, shards: 2}
stop: {steps: 1_800_000}
