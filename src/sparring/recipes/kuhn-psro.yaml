# PSRO with PPO responses on Kuhn poker.
env: openspiel/kuhn_poker
method:
  name: psro
  response: {episodes: 30_000}
learner: {name: ppo, lr: 0.003, gamma: 1.0, entropy: 0.1}
stop: {episodes: 2_000_000}
