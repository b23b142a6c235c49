# PPO on two-player Boxing, with one small network for both boxers. It is sized for an hour on two cores.
env: atari/boxing
# Between equals, closing in gains nothing. So most games are against a few past members, the first of which is random.
method: {name: self_play, symmetric: true, past: 0.8, period: {steps: 500_000}}
learner: {name: ppo, lr: {start: 0.0005, end: 0, steps: 2_000_000}, epochs: 3, minibatches: 4}
# The network of Mnih et al. (2013).
model: {name: cnn, channels: [16, 32], hidden: [256], activation: relu}
# A network acts for one shard at a time, and a large one costs less per frame. With more cores, raise envs and shards.
rollout: {envs: 32, length: 32, shards: 2, batches: 8}
# A bout lasts 1,785 steps, and random boxers land a punch in about one step in a hundred.
stop: {steps: 2_000_000}
