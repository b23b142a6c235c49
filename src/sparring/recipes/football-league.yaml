# The first steps of a league on five-a-side football, in games of 500 steps. Start it from a clone, as docs/football.md shows.
env: {name: football/5_vs_5, opponent: none, time_limit: 500}
method: {name: league, symmetric: true, period: {steps: 4_000}, exploiter_pace: 0.25, initial: [builtin]}
learner: {name: mappo, lr: 0.0002, critic_lr: 0.001, gamma: 0.993, entropy: 0.001}
score: {metric: goals}
rollout: {envs: 2, length: 500}
stop: {steps: 12_000}
