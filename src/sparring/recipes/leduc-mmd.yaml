# Magnetic mirror descent in self-play on Leduc poker.
env: openspiel/leduc_poker
learner:
  name: mmd
  lr: {start: 0.005, end: 0.00002, steps: 85_000_000}
  critic_lr: 0.003
  entropy: 0
  barrier: {start: 0.02, end: 0.008, steps: 60_000_000}
  magnet: 0.5
  magnet_rate: 0.006
  proximity: 2
  gamma: 1.0
  gae_lambda: 0.2
  epochs: 3
  minibatches: 1
model: {hidden: [64, 64], activation: relu}
rollout: {envs: 1024, length: 8}
stop: {episodes: 20_000_000}
