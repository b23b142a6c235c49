# Joint PSRO on Kuhn poker for three. Its NashConv is the gap of a coarse correlated equilibrium.
env: openspiel/kuhn_poker(players=3)
method: {name: jpsro, response: {episodes: 100_000}}
learner: {name: ppo, lr: 0.01, gamma: 1.0, gae_lambda: 0.2, entropy: 0.1, epochs: 3, minibatches: 1}
model: {hidden: [64], activation: relu}
rollout: {envs: 1024, length: 8}
stop: {iterations: 25}
