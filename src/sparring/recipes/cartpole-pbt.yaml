# Population-based training that recovers from learning rates which are far too low.
env: gymnasium/CartPole-v1
method:
  name: pbt
  size: 8
  period: {steps: 2048}
  mutate: {lr: [0.000001, 0.01]}
  start: {lr: [0.000001, 0.000003]}
rollout: {envs: 4, length: 256}
stop: {iterations: 40}
