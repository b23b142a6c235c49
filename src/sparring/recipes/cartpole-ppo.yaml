# PPO balances Gymnasium's CartPole.
env: gymnasium/CartPole-v1
learner: {name: ppo}
stop: {steps: 200_000}
