"""OpenSpiel's PyTorch DQN learns a response to uniform play in Leduc poker. Prints episodes a second.

The opponent costs almost nothing here, and no payoffs are played, which both favour the DQN.
"""

import random
import sys
import time

import torch
from open_spiel.python import rl_environment
from open_spiel.python.pytorch import dqn

#: Not timed: until the replay has filled this far there are no updates, and the first one is slow.
WARM_UP_EPISODES = 2000


def play(env, agent):
    step = env.reset()
    while not step.last():
        if step.observations["current_player"] == 0:
            step = env.step([agent.step(step).action])
        else:
            step = env.step([random.choice(step.observations["legal_actions"][1])])
    agent.step(step)


def main(episodes, seed):
    torch.set_num_threads(1)
    random.seed(seed)
    env = rl_environment.Environment("leduc_poker")
    env.seed(seed)
    features, actions = env.observation_spec()["info_state"][0], env.action_spec()["num_actions"]
    agent = dqn.DQN(0, features, actions, hidden_layers_sizes=[64, 64], batch_size=32, learn_every=10, seed=seed)
    for _ in range(WARM_UP_EPISODES):
        play(env, agent)
    began = time.perf_counter()
    for _ in range(episodes):
        play(env, agent)
    print(episodes / (time.perf_counter() - began))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
