# Magnetic mirror descent in self-play on Leduc poker.
env: openspiel/leduc_poker
learner:
  name: mmd
  lr: {start: 0.003, end: 0.00002}
  critic_lr: 0.003
  entropy: 0
  barrier: {start: 0.02, end: 0.002, shape: geometric}
  gamma: 1.0
  gae_lambda: 0.6
  # One minibatch evaluates each distinct information state once in an update.
  minibatches: 1
model: {hidden: [128, 128]}
rollout: {envs: 2048, length: 8}
stop: {episodes: 40_000_000}
