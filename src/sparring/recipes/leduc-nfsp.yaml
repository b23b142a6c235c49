# Neural fictitious self-play on Leduc poker.
env: openspiel/leduc_poker
method: {name: nfsp, period: {episodes: 200_000}, average_lr: 0.002, average_updates: 2, average_batch_size: 1024}
learner: {name: ppo, lr: 0.004, gamma: 1.0, gae_lambda: 0.2, entropy: 0.05, epochs: 3, minibatches: 1}
model: {hidden: [64, 64], activation: relu}
rollout: {envs: 1024, length: 8}
stop: {episodes: 20_000_000}
