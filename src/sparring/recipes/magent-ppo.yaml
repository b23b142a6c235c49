# PPO on MAgent2's battle of 81 against 81. Each army shares one network.
env: {name: magent/battle, max_cycles: 200}
learner: {name: ppo, lr: 0.001, gamma: 0.95, gae_lambda: 0.9, epochs: 1, minibatches: 4, normalize_values: true}
model: {name: mlp, activation: relu}
rollout: {envs: 2, length: 32}
score: {metric: kills}
stop: {steps: 20_000}
