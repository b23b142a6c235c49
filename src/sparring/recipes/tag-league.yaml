# A league of MAPPO teams on both sides of the compiled simple_tag.
env: mpe/simple_tag
method: league
learner: {name: mappo, lr: 0.001, gamma: 0.95, gae_lambda: 0.9, epochs: 2, normalize_values: true}
rollout: {envs: 128, length: 25}
stop: {steps: 8_000_000}
