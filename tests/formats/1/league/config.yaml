env:
  name: openspiel/kuhn_poker
  compile: true
  time_limit: null
  kwargs: {}
method:
  name: league
  games: 100
  self_play: 0.35
  forgotten: 0.15
  priority: hard
  symmetric: false
  initial:
  - random
  period:
    episodes: null
    steps: 128
  opponents: 32
  main_agents: 1
  main_exploiters: 1
  league_exploiters: 1
  exploiter_pace: 0.5
  freeze_above: 0.7
  patience: 8
  reset_chance: 0.25
  reset_to: start
  solver: null
learner:
  name: ppo
  lr: 0.001
  max_grad_norm: 0.5
  fused: true
  replicas: 1
  gamma: 0.99
  normalize_values: false
  reward: null
  curiosity: 0.0
  critic_lr: null
  gae_lambda: 0.95
  entropy: 0.25
  epochs: 4
  minibatches: 4
  anchor: null
  anchor_weight: 0.5
  clip: 0.2
model:
  name: mlp
  normalize: false
  agent_id: false
  head: null
  critic: null
  hidden:
  - 8
  activation: relu
  layer_norm: false
  per_key: true
teams:
  player_0:
    agents:
    - player_0
    share: true
  player_1:
    agents:
    - player_1
    share: true
rollout:
  envs: 16
  length: 4
  batches: 2
  shards: 1
  lag: 0
  failures: 10
runtime:
  name: inline
  workers: null
  hang_seconds: 600.0
device: auto
eval: null
score:
  metric: nash_conv
  team: null
  mode: min
stop:
  steps: 2048
checkpoint:
  seconds: 60.0
  keep: 1
log:
  tensorboard: false
  wandb: null
seed: 0
