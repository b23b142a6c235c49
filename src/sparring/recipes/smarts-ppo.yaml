# PPO on a crossing without lights, in SMARTS.
env: {name: smarts/intersection, success_reward: 20, crash_penalty: 20}
learner: {name: ppo, lr: 0.001, gamma: 0.97, epochs: 6, normalize_values: true}
rollout: {envs: 2, length: 128}
score: {metric: success_rate}
stop: {steps: 4_000}
