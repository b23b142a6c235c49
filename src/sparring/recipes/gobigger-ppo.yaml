# Self-play with attention over the balls in sight, on GoBigger's map for two teams of two.
env: {name: gobigger/st_t2p2, step_mul: 8}
method: {name: self_play, symmetric: true}
learner:
  name: ppo
  lr: {start: 0.001, end: 0, steps: 20_000}
  gamma: 0.95
  gae_lambda: 0.9
  epochs: 2
  normalize_values: true
model: {name: graph, hidden: [32, 64]}
rollout: {envs: 8, length: 32}
stop: {steps: 20_000}
