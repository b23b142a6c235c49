# PPO on two-player Space Invaders, with one small network for both players.
env: atari/space_invaders
method: {name: joint, symmetric: true}
learner: {name: ppo, lr: {start: 0.001, end: 0, steps: 250_000}, epochs: 3, minibatches: 4}
# The network of Mnih et al. (2013).
model: {name: cnn, channels: [16, 32], hidden: [256], activation: relu}
# A network acts for one shard at a time, and a large one costs less per frame. With more cores, raise envs and shards.
rollout: {envs: 16, length: 32, shards: 2, batches: 8}
stop: {steps: 250_000}
