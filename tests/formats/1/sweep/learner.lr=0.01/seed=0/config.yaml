env:
  name: openspiel/kuhn_poker
  compile: true
  time_limit: null
  kwargs: {}
method:
  name: joint
learner:
  name: ppo
  lr: 0.01
  max_grad_norm: 0.5
  fused: true
  replicas: 1
  gamma: 0.99
  normalize_values: false
  reward: null
  curiosity: 0.0
  critic_lr: null
  gae_lambda: 0.95
  entropy: 0.01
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
  activation: tanh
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
  steps: 64
checkpoint:
  seconds: 60.0
  keep: 1
log:
  tensorboard: false
  wandb: null
seed: 0
