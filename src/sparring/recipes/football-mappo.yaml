# MAPPO learns to score into an empty goal, in Google Research Football.
env: football/academy_empty_goal_close
learner: {name: mappo, lr: 0.001, gamma: 0.97, epochs: 6, entropy: 0.003}
score: {metric: goals}
rollout: {envs: 2, length: 256}
stop: {steps: 20_000}
