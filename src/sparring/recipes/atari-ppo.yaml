# PPO on two-player Pong from pixels, against a random player.
env: atari/pong
teams:
  second: {learner: none, policy: random}
learner: {name: ppo, lr: {start: 0.0005, end: 0.0001, steps: 300_000}, epochs: 3, minibatches: 4, gamma: 0.98}
# The network of Mnih et al. (2013). Standardising each pixel makes the ball stand out from the background.
model: {name: cnn, channels: [16, 32], hidden: [256], activation: relu, normalize: true}
# A network acts for one shard at a time, and a large one costs less per frame. With more cores, raise envs and shards.
rollout: {envs: 16, length: 32, shards: 1}
stop: {steps: 300_000}
