# MAPPO on a cheetah whose two legs are agents.
env: mamujoco/HalfCheetah-2x3
learner: {name: mappo, lr: {start: 0.0005, end: 0, steps: 400_000}, entropy: 0, epochs: 8, minibatches: 8}
model: {normalize: true}
rollout: {envs: 16, length: 128}
stop: {steps: 400_000}
