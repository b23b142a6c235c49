# PPO on a crossing without lights, in SMARTS.
# A car earns about 100 for its metres, so a crash must cost as much, or it would not pay to give way.
env: {name: smarts/intersection, success_reward: 20, crash_penalty: 100}
learner:
  name: ppo
  lr: {start: 0.001, end: 0.0001, steps: 180_000}
  gamma: 0.99
  epochs: 6
  normalize_values: true
model: {normalize: true}
rollout: {envs: 2, length: 512}
score: {metric: success_rate}
stop: {steps: 180_000, seconds: 3600}
