# MADDPG on the compiled simple_tag: three predators chase one prey.
env: mpe/simple_tag
learner: {name: maddpg, lr: 0.002, gamma: 0.9, replay_ratio: 4}
rollout: {envs: 64, length: 25}
stop: {steps: 200_000}
