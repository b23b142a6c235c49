# A league of MAPPO teams on both sides of the compiled simple_tag.
env: mpe/simple_tag
# The prey learns little from weaker predators, so nearly all of the budget goes to the main agents' games together.
method: {name: league, self_play: 0.9, forgotten: 0.02, league_exploiters: 0, exploiter_pace: 0.05, reset_to: main}
learner:
  name: mappo
  lr: {start: 0.003, end: 0.00003}
  entropy: {start: 0.01, end: 0}
  gamma: 0.95
  gae_lambda: 0.9
  epochs: 2
  normalize_values: true
rollout: {envs: 128, length: 25}
stop: {steps: 24_000_000}
