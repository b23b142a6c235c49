# MADDPG on the compiled simple_push: an adversary keeps an agent from its goal.
env: mpe/simple_push
learner: {name: maddpg, lr: 0.002, gamma: 0.9, n_step: 1, tau: 0.05, replay_ratio: 6, output_penalty: 0.005}
rollout: {envs: 64, length: 25}
stop: {steps: 200_000}
