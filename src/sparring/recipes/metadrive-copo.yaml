# CoPO on MetaDrive's roundabout, with 10 cars where the paper has 40.
env: {name: metadrive/roundabout, num_agents: 10}
learner:
  name: copo
  lr: 0.0005
  entropy: 0
  epochs: 5
  position: [0, 1]
  position_in: state
  radius: 40
model: {hidden: [128, 128]}
rollout: {envs: 2, length: 128}
score: {metric: success_rate}
stop: {steps: 8_000}
