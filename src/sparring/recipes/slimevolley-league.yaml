# A league on the compiled Slime Volleyball. The built-in bot takes no part in it.
env: slimevolley/match
method: {name: league, symmetric: true, period: {steps: 2_000_000}, exploiter_pace: 0.1, reset_to: main, patience: 4}
learner:
  name: ppo
  lr: {start: 0.003, end: 0.00003}
  entropy: {start: 0.01, end: 0.001}
  gamma: 0.99
  gae_lambda: 0.95
  normalize_values: true
  epochs: 1
  minibatches: 16
model: {hidden: [64, 64], activation: relu}
rollout: {envs: 256, length: 128, batches: 16}
stop: {steps: 120_000_000}
