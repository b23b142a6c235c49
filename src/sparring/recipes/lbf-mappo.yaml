# MAPPO on Level-Based Foraging, where each food takes both agents.
env: lbf/Foraging-8x8-2p-2f-coop-v3
learner: {name: mappo, lr: 0.001, gamma: 0.95, entropy: 0.01}
model: {hidden: [128, 128], activation: relu, normalize: true}
rollout: {envs: 32, length: 64}
score: {metric: total_return}
stop: {steps: 1_200_000}
