# PSRO with PPO responses on Leduc poker.
env: openspiel/leduc_poker
# NashConv falls with the number of members, so responses are short and start close to the last one. The mixture gives
# almost all of its weight to their greedy forms.
method:
  name: psro
  response: {episodes: 28_000}
  warm_start: 0.65
  add: greedy
  temperature: 0.75
  games: 10
# One minibatch evaluates each distinct information state once in an update.
learner: {name: ppo, lr: 0.004, gamma: 1.0, gae_lambda: 0.2, entropy: 0.12, epochs: 3, minibatches: 1}
model: {hidden: [48, 32], activation: relu}
rollout: {envs: 512, length: 8}
stop: {episodes: 40_000_000}
