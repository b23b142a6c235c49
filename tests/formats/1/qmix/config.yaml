env:
  name: mpe/simple_spread
  compile: true
  time_limit: null
  kwargs:
    N: 2
method:
  name: joint
learner:
  name: qmix
  lr: 0.001
  max_grad_norm: 10.0
  fused: true
  replicas: 1
  gamma: 0.95
  normalize_values: true
  reward: null
  curiosity: 0.0
  n_step: 3
  batch_size: 8
  replay_ratio: 16.0
  replay_size: 128
  warmup: 32
  prioritized: false
  priority_exponent: 0.6
  priority_correction: 0.6
  burn_in: 4
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_steps: 20000
  double: true
  duelling: false
  target_every: 100
  mixer_width: 32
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
  agent:
    agents:
    - agent_0
    - agent_1
    share: true
rollout:
  envs: 2
  length: 16
  batches: 1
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
  metric: return
  team: agent
  mode: max
stop:
  steps: 128
checkpoint:
  seconds: 60.0
  keep: 1
log:
  tensorboard: false
  wandb: null
seed: 0
