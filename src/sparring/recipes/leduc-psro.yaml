# PSRO with PPO responses on Leduc poker.
env: openspiel/leduc_poker
# NashConv falls with the number of members, so responses are short and start close to the last one.
method:
  name: psro
  response: {episodes: 40_000}
  warm_start: 0.5
  games: 10
# One minibatch evaluates each distinct information state once in an update.
learner: {name: ppo, lr: 0.004, gamma: 1.0, gae_lambda: 0.2, entropy: 0.1, epochs: 3, minibatches: 1}
model: {hidden: [48, 32], activation: relu}
rollout: {envs: 1024, length: 8}
stop: {episodes: 40_000_000}
