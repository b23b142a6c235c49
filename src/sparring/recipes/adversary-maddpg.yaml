# MADDPG on the compiled simple_adversary: two agents hide their goal from an adversary.
env: mpe/simple_adversary
learner:
  name: maddpg
  lr: {start: 0.002, end: 0.0001, steps: 500_000}
  gamma: 0.9
  n_step: 1
  tau: 0.05
  replay_ratio: 6
  output_penalty: 0.005
rollout: {envs: 64, length: 25}
stop: {steps: 500_000}
