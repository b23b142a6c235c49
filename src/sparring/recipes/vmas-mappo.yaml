# MAPPO on VMAS's navigation.
env: vmas/navigation
learner: {name: mappo, lr: 0.001, gamma: 0.95, gae_lambda: 0.9, entropy: 0}
rollout: {envs: 512, length: 16, batches: 8}
stop: {steps: 3_000_000}
