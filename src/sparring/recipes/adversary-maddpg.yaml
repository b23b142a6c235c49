# MADDPG on the compiled simple_adversary: two agents hide their goal from an adversary.
env: mpe/simple_adversary
learner: {name: maddpg, lr: 0.002, gamma: 0.9, replay_ratio: 4}
rollout: {envs: 64, length: 25}
stop: {steps: 200_000}
