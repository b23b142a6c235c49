# sparring train examples/duos.yaml method=fsp learner=qmix
env: duos.py:Duos
rollout: {envs: 32, length: 4}
stop: {iterations: 20}
