# MAPPO on the two ALOHA arms that pass a box, each arm an agent.
env: dexhands/AlohaHandOver
learner:
  name: mappo
  lr: {start: 0.001, end: 0, steps: 6_000_000}
  gamma: 0.97
  entropy: 0
  normalize_values: true
model: {hidden: [128, 128], normalize: true}
rollout: {envs: 8, length: 250}
stop: {steps: 6_000_000, seconds: 3600}
