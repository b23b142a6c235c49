# MADDPG on the compiled simple_tag: three predators chase one prey.
env: mpe/simple_tag
learner: {name: maddpg, lr: 0.002, gamma: 0.9, n_step: 1, tau: 0.05, replay_ratio: 6, output_penalty: 0.005}
rollout: {envs: 64, length: 25}
stop: {steps: 200_000}
