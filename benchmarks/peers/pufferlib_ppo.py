"""The race in PufferLib: pufferlib_ppo.py SECONDS SEED

PufferLib's own training loop, with Adam, uniform sampling of minibatches, and no dashboard or checkpoints. It steps
Sparring's compiled simple_spread as one native vectorised environment, so both sides have the same game. PufferLib
clips each reward to [-1, 1], which changes what it learns and not its speed.
"""

import configparser
import contextlib
import importlib.util
import sys
import tempfile
from ast import literal_eval
from pathlib import Path

import numpy as np
import race
import torch
from torch import nn

from sparring.envs.catalog import open_env
from sparring.envs.contract import Frame


def spread_env(pufferlib):
    class Spread(pufferlib.PufferEnv):
        def __init__(self):
            source = open_env("mpe/simple_spread", {}).source
            self._env, self._frame = source.make(range(race.ENVS), None), Frame.allocate(source.spec, (race.ENVS,))
            spaces, self.num_agents = source.spec.groups[0].spaces, race.ENVS * race.AGENTS
            self.single_observation_space, self.single_action_space = spaces.observation, spaces.action
            super().__init__()
            self.observations = self._frame.observation[0].reshape(self.num_agents, -1)
            self.rewards, self.terminals = self._frame.reward.reshape(-1), self._frame.truncated.reshape(-1)
            #: Each agent's mean reward in each step so far.
            self.mean_rewards = []

        def reset(self, seed=None):
            self._env.reset(np.arange(race.ENVS, dtype=np.uint64) + np.uint64(seed * race.ENVS), self._frame)
            return self.observations, []

        def step(self, actions):
            self._frame.clear()
            self._env.step([actions.astype(np.float32).reshape(race.ENVS, race.AGENTS, 1)], self._frame)
            self.mean_rewards.append(self.rewards.mean())
            return self.observations, self.rewards, self.terminals, self.truncations, []

    return Spread()


class ActorCritic(nn.Module):
    def __init__(self, env):
        super().__init__()
        inputs, (first, second) = env.single_observation_space.shape[0], race.HIDDEN
        self.actor, self.critic = (
            nn.Sequential(
                nn.Linear(inputs, first), nn.Tanh(), nn.Linear(first, second), nn.Tanh(), nn.Linear(second, n)
            )
            for n in (int(env.single_action_space.n), 1)
        )

    def forward(self, observations, state=None):
        return self.actor(observations), self.critic(observations)

    forward_eval = forward


def settings(seed):
    defaults, config = configparser.ConfigParser(), {}
    defaults.read(Path(importlib.util.find_spec("pufferlib").origin).with_name("config") / "default.ini")
    for key, text in defaults["train"].items():
        config[key] = text
        with contextlib.suppress(ValueError, SyntaxError):
            config[key] = literal_eval(text)
    return config | {
        "env": "simple_spread",
        "seed": seed,
        "device": "cpu",
        "use_rnn": False,
        "optimizer": "adam",
        "learning_rate": race.LEARNING_RATE,
        "anneal_lr": False,
        "gamma": race.DISCOUNT,
        "gae_lambda": race.GAE_LAMBDA,
        "clip_coef": race.CLIP,
        "ent_coef": race.ENTROPY,
        "max_grad_norm": race.MAX_GRAD_NORM,
        "prio_alpha": 0.0,
        "bptt_horizon": race.STEPS,
        "update_epochs": race.EPOCHS,
        "minibatch_size": race.BATCH * race.AGENTS // race.MINIBATCHES,
        "total_timesteps": 10**12,
        "checkpoint_interval": 10**12,
    }


def main(seconds, seed):
    # Importing PufferLib makes a link in the working folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        import pufferlib
        from pufferlib import pufferl

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    pufferl.PuffeRL.print_dashboard = lambda *_, **__: None
    env, clock = spread_env(pufferlib), race.Clock(seconds)
    trainer = pufferl.PuffeRL(settings(seed), env, ActorCritic(env))
    trainer.utilization.stop()
    while True:
        trainer.evaluate()
        trainer.train()
        if clock.finished(sum(env.mean_rewards[-race.STEPS :])):
            return


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
