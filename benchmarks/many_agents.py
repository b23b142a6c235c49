"""Off-policy learning where many agents share a network: python -m benchmarks.many_agents [rate] [ratio]

`rate` is DQN's speed on MAgent2's tiger_deer with default options. It needs .suites/magent/bin/python.
`ratio` compares replay ratios on a cheap game of 64 foragers, by steps and by processor time.
"""

import contextlib
import sys
import tempfile
import time

import numpy as np
from gymnasium import spaces

import sparring
from benchmarks.runs import SEEDS, pinned, show

AGENTS, SIDE, VIEW, FOOD = 64, 32, 5, 100
MOVES = np.array([[0, 0], [0, 1], [1, 0], [0, -1], [-1, 0]])
#: Each replay ratio, and the steps after which it is evaluated. With 64 agents, 2 is what four agents get from 32.
RATIOS = {2: (1000, 2000, 4000, 8000), 32: (1000, 2000)}


class Foragers:
    """Agents on a torus see the food and the agents around them. Those who reach a piece of food share it."""

    seat = sparring.Spaces(spaces.Box(0, AGENTS, (2 * VIEW**2,)), spaces.Discrete(len(MOVES)))
    spec = sparring.EnvSpec(dict.fromkeys((f"forager_{index}" for index in range(AGENTS)), seat))

    def __init__(self, copies, time_limit=50):
        self.time_limit, self.copies = time_limit, np.arange(copies)[:, None]

    def reset(self, seeds, frame):
        self.rng = np.random.default_rng(seeds)
        self.begin(frame)

    def begin(self, frame):
        self.time, self.food = 0, np.zeros((len(self.copies), SIDE, SIDE), np.float32)
        self.food[self.copies, *self.rng.integers(SIDE, size=(2, len(self.copies), FOOD))] = 1
        self.position = self.rng.integers(SIDE, size=(2, len(self.copies), AGENTS))
        self.observe(frame.observation[0], frame)

    def step(self, actions, frame):
        self.position = (self.position + MOVES.T[:, actions[0][..., 0].astype(int)]) % SIDE
        cells = self.copies, *self.position
        frame.reward[:] = self.food[cells] / self.crowd()[cells]
        self.food[cells] = 0
        self.food[self.copies, *self.rng.integers(SIDE, size=(2, len(self.copies), 10))] = 1
        self.time += 1
        if self.time < self.time_limit:
            self.observe(frame.observation[0], frame)
        else:
            self.observe(frame.final_observation[0], frame)
            frame.truncated[:] = frame.ended[:] = True
            self.begin(frame)

    def crowd(self):
        counts = np.zeros_like(self.food)
        np.add.at(counts, (self.copies, *self.position), 1)
        return counts

    def observe(self, rows, frame):
        x, y = (self.position[..., None] + np.arange(VIEW) - VIEW // 2) % SIDE
        window = self.copies[..., None, None], x[..., None], y[..., None, :]
        rows[:] = np.stack([self.food[window], self.crowd()[window]], axis=2).reshape(rows.shape)
        frame.acting[:] = frame.alive[:] = True


@contextlib.contextmanager
def started(**settings):
    with tempfile.TemporaryDirectory() as out, sparring.start(**settings, runtime="inline", out=out, quiet=True) as run:
        yield run


def rate():
    """The second batch is timed, since the first also loads the kernels."""
    with started(env="magent/tiger_deer", learner="dqn") as run:
        rounds = iter(run)
        next(rounds)
        steps, began = run.summary["steps"], time.process_time()
        next(rounds)
        print(f"tiger_deer, steps/s: {(run.summary['steps'] - steps) / (time.process_time() - began):.1f}")


def food_eaten(strategy):
    (played,) = sparring.evaluate(strategy, env=Foragers, episodes=16, seed=1)["lineups"]
    return played["returns"]["forager"]["mean"]


def curve(replay_ratio, seed):
    """Yield the return at each evaluation, and the processor time that training has taken until then."""
    learner, seconds = {"name": "dqn", "replay_ratio": replay_ratio, "epsilon_steps": 1000}, 0.0
    settings = {"env": Foragers, "teams": {"forager": {"agents": list(Foragers.spec.agents)}}, "learner": learner}
    settings |= {"rollout": {"envs": 4, "length": 50, "batches": 1}, "stop": {"steps": max(RATIOS[replay_ratio])}}
    with started(**settings, seed=seed) as run:
        began = time.process_time()
        for _ in run:
            if run.summary["steps"] in RATIOS[replay_ratio]:
                seconds += time.process_time() - began
                yield food_eaten(run.strategy()), seconds
                began = time.process_time()


def ratio():
    print(f"random play: {food_eaten('random'):.2f}")
    for replay_ratio, evaluations in RATIOS.items():
        curves = np.array([list(curve(replay_ratio, seed)) for seed in SEEDS])
        for steps, (returns, seconds) in zip(evaluations, curves.transpose(1, 2, 0), strict=True):
            show(f"replay ratio {replay_ratio}, {steps:,} steps, {np.median(seconds):.1f} s", returns, ".2f")


if __name__ == "__main__":
    pinned(1)()
    for name in sys.argv[1:] or ("rate", "ratio"):
        {"rate": rate, "ratio": ratio}[name]()
