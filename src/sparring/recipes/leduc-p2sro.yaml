# Pipeline PSRO with PPO responses on Leduc poker.
env: openspiel/leduc_poker
method: {name: p2sro, streams: 2, period: {episodes: 12_000}, patience: 2, warm_start: 0.5}
learner: {name: ppo, lr: 0.004, gamma: 1.0, gae_lambda: 0.2, entropy: 0.1, epochs: 3, minibatches: 1}
model: {hidden: [48, 32], activation: relu}
rollout: {envs: 1024, length: 8}
stop: {episodes: 40_000_000}
