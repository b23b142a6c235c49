"""Training on the CPU and on a GPU, in turn: python -m benchmarks.devices

Each run is one process, and is timed after its first iteration. Run it with nothing else running.
"""

import statistics
import tempfile
import time

import numpy as np
from gymnasium import spaces

import sparring
from benchmarks import page

PAIRS, SECONDS = 3, 2


class Pictures:
    """Four frames of 84 by 84 noise, as in Atari but with almost no cost. Naming the brightest frame earns 1."""

    length = 4
    spec = sparring.EnvSpec({"agent": sparring.Spaces(spaces.Box(0, 255, (4, 84, 84), np.uint8), spaces.Discrete(4))})

    def __init__(self, copies):
        self.noise = np.random.default_rng(0).integers(100, size=(64, 4, 84, 84), dtype=np.uint8)
        self.noise[np.arange(64), np.arange(64) % 4] += 100

    def reset(self, seeds, frame):
        self.rng, self.time = np.random.default_rng(seeds), 0
        self.observe(frame)

    def step(self, actions, frame):
        frame.reward[:, 0], self.time = actions[0][:, 0, 0] == self.shown % 4, self.time + 1
        frame.terminated[:] = frame.ended[:] = self.time % self.length == 0
        self.observe(frame)

    def observe(self, frame):
        self.shown = self.rng.integers(64, size=len(frame.ended))
        frame.observation[0][:, 0] = self.noise[self.shown].reshape(len(self.shown), -1)
        frame.acting[:] = frame.alive[:] = True


SPREAD = {"env": "mpe/simple_spread", "rollout": {"envs": 128, "length": 25, "batches": 1}}
ATARI = {"env": Pictures, "rollout": {"envs": 16, "length": 32, "shards": 1, "batches": 1}}
NATURE = {"name": "cnn", "channels": [32, 64, 64], "hidden": [512], "activation": "relu"}
REPLAY = {"name": "dqn", "warmup": 0, "replay_size": 5000}
SHORT = {"rollout": {"envs": 16, "length": 8, "shards": 1, "batches": 1}}
CASES = {
    "`ppo`, 64×64 MLP": SPREAD,
    "`ppo`, 512×512 MLP": SPREAD | {"model": {"hidden": [512, 512]}},
    "`ppo`, 64-unit GRU": SPREAD | {"model": "gru"},
    "`ppo`, the Nature network": ATARI | {"model": NATURE, "learner": {"epochs": 1, "minibatches": 2}},
    "`dqn`, 512×512 MLP": SPREAD | SHORT | {"model": {"hidden": [512, 512]}, "learner": REPLAY},
    "`dqn`, the Nature network": ATARI | SHORT | {"model": NATURE, "learner": REPLAY},
}


def rate(settings, device):
    """Steps a second."""
    with (
        tempfile.TemporaryDirectory() as out,
        sparring.start(settings, device=device, runtime="inline", stop={"steps": 10**9}, out=out, quiet=True) as run,
    ):
        iterations = iter(run)
        first, began = next(iterations).steps, time.perf_counter()
        while True:
            steps = next(iterations).steps - first
            if (seconds := time.perf_counter() - began) > SECONDS:
                return steps / seconds


def row(name, settings):
    pairs = [(rate(settings, "cpu"), rate(settings, "cuda")) for _ in range(PAIRS)]
    medians = (f"{statistics.median(rates):,.0f}" for rates in zip(*pairs, strict=True))
    print(cells := (name, *medians, page.spread([gpu / cpu for cpu, gpu in pairs], ".2f")), flush=True)
    return cells


if __name__ == "__main__":
    rows = [row(*case) for case in CASES.items()]
    print(page.table(("run", "CPU, steps/s", "GPU, steps/s", "ratio: median (least to most)"), rows))
