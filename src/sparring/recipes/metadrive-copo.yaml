# CoPO on MetaDrive's roundabout, with 10 cars where the paper has 40.
env: {name: metadrive/roundabout, num_agents: 10}
learner:
  name: copo
  lr: {start: 0.0005, end: 0.00005, steps: 300_000}
  entropy: 0
  epochs: 5
  position: [0, 1]
  position_in: state
  radius: 40
model: {hidden: [128, 128], normalize: true}
rollout: {envs: 2, length: 128}
score: {metric: success_rate}
stop: {steps: 300_000, seconds: 3600}
