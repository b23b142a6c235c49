# PSRO with PPO responses on Leduc poker.
env: openspiel/leduc_poker
method:
  name: psro
  response: {episodes: 60_000}
learner: {name: ppo, lr: 0.003, gamma: 1.0, entropy: 0.1}
stop: {episodes: 40_000_000}
