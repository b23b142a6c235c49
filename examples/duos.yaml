# sparring train examples/duos.yaml method=fsp learner=qmix
env: duos.py:Duos
rollout: {envs: 16, length: 4, batches: 32}
