# MAPPO on the smallest Robot Warehouse, whose rewards are sparse.
env: rware/rware-tiny-4ag-v2
learner: {name: mappo, lr: 0.001, entropy: 0.01}
model: {hidden: [128, 128], activation: relu, normalize: true}
rollout: {envs: 16, length: 128}
score: {metric: total_return}
stop: {steps: 400_000}
