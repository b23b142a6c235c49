"""What a CUDA GPU gains: make bench-gpu, or python -m benchmarks.devices [PART ...]

The parts are race, league, pictures and tests. They use no network, and only print. Run them with nothing else running.
The race needs JaxMARL with CUDA, which `python -m benchmarks.devices install` fetches beforehand.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import torch
from gymnasium import spaces

import sparring
from benchmarks import page, peers
from benchmarks.peers import race
from sparring.workers.job_worker import JobWorker
from sparring.workers.replicated_learner import ReplicatedLearner
from sparring.workers.sync_collector import SyncCollector

ROOT = Path(__file__).parents[1]
PEER = ROOT / ".peers/jaxmarl_gpu/bin/python"
#: The race is run at each of these numbers of copies, and the league at the first.
COPIES = (4096, 16384)
REPEATS, SECONDS, BATCHES_IN_A_JOB = 3, 4, 16
#: The tests are stopped when the whole command has taken this long.
DEADLINE_SECONDS = 570
NATURE = {"name": "cnn", "channels": [32, 64, 64], "hidden": [512], "activation": "relu"}
PICTURE_ROLLOUT = {"envs": 16, "length": 32, "batches": 3}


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


@contextlib.contextmanager
def iterations(*recipe, device="cuda", **settings):
    """The progress of a run in this process, after each iteration."""
    fixed = {"device": device, "runtime": "inline", "stop": {"steps": 10**12}, "quiet": True}
    with tempfile.TemporaryDirectory() as out, sparring.start(*recipe, **settings, **fixed, out=out) as run:
        yield iter(run)


def rate(progress):
    """Steps a second. The first iteration is not timed, and each ends with its weights on the host."""
    first, began = next(progress).steps, time.perf_counter()
    while True:
        steps = next(progress).steps - first
        if (seconds := time.perf_counter() - began) > SECONDS:
            return steps / seconds


def rollout_of(copies):
    return {"envs": copies, "length": race.STEPS, "batches": BATCHES_IN_A_JOB}


def our_rate(copies, seed):
    with iterations("spread-ppo", rollout=rollout_of(copies), learner={"lr": race.LEARNING_RATE}, seed=seed) as run:
        return rate(run)


def jaxmarl_rate(copies, seed, cache):
    """Steps a second, or None if JaxMARL cannot run on the GPU."""
    script = Path(peers.__file__).with_name("jaxmarl_gpu.py")
    command = [PEER if PEER.exists() else sys.executable, script, *map(str, (SECONDS, seed, copies))]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    )
    if not result.returncode:
        return json.loads(result.stdout.splitlines()[-1])["steps_per_second"]
    print(
        f"JaxMARL was not raced: {(result.stderr.splitlines() or ['it was killed'])[-1]}\nInstall it beforehand, with "
        f"a network: {sys.executable} -m benchmarks.devices install",
        flush=True,
    )
    return None


def against_jaxmarl():
    rows, has_peer = [], True
    with tempfile.TemporaryDirectory() as cache:
        for copies in COPIES:
            ours, theirs = [], []
            for seed in range(REPEATS):
                ours.append(our_rate(copies, seed))
                theirs.append(has_peer := has_peer and jaxmarl_rate(copies, seed, cache))
            compared = ("not run", "")
            if has_peer:
                compared = page.spread(theirs, ",.0f"), page.spread(np.divide(ours, theirs), ".3g")
            rows.append((f"{copies:,}", page.spread(ours, ",.0f"), *compared))
    return page.table(("the race's copies", "Sparring, steps/s", "JaxMARL, steps/s", "ratio"), rows)


@contextlib.contextmanager
def recording_waits():
    """Yields a list that grows by one whenever torch makes the host wait for the GPU."""
    waits = []
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda text, *_: "called a synchronizing" in str(text) and waits.append(text)
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")


def calling_first(owner, name, function):
    """Patch a method, so that each call of it first calls `function`."""
    method = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *arguments: (function(), method(*arguments))[1])


def league():
    """Waits are counted in a later iteration than the timed ones. A job also waits at its end, to save its results."""
    method = {"period": {"steps": COPIES[0] * race.STEPS * BATCHES_IN_A_JOB}}
    with iterations("tag-league", rollout=rollout_of(COPIES[0]), method=method) as progress:
        steps_per_second, jobs = rate(progress), []
        with (
            recording_waits() as waits,
            calling_first(JobWorker, "train", lambda: jobs.append([])),
            calling_first(SyncCollector, "collect", lambda: jobs[-1].append(len(waits))),
        ):
            next(progress)
    between = np.concatenate([np.diff(waits_before) for waits_before in jobs])
    batches = sum(map(len, jobs))
    row = (
        f"{steps_per_second:,.0f}",
        str(between.max()),
        f"{len(waits)} in {len(jobs)} jobs of {batches} batches in all",
    )
    return page.table(
        (f"a league on simple_tag, {COPIES[0]:,} copies: steps/s", "most waits for a batch", "all waits"), [row]
    )


def update_seconds(device):
    """The median time that `ppo` takes to learn from a batch of pictures, with their upload. The CPU uses one core."""
    times, learn = [], ReplicatedLearner.learn

    def timed(*arguments):
        began, metrics = time.perf_counter(), learn(*arguments)
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
        return metrics

    settings = {"env": Pictures, "model": NATURE, "learner": {"epochs": 1, "minibatches": 2}}
    with (
        mock.patch.object(ReplicatedLearner, "learn", timed),
        iterations(**settings, rollout=PICTURE_ROLLOUT, device=device) as progress,
    ):
        next(progress)
    return statistics.median(times[1:])


def pictures():
    on_cpu, on_gpu = np.array([(update_seconds("cpu"), update_seconds("cuda")) for _ in range(REPEATS)]).T
    row = page.spread(1000 * on_cpu, ".1f"), page.spread(1000 * on_gpu, ".1f"), page.spread(on_cpu / on_gpu, ".3g")
    return page.table(("the picture update: CPU, ms", "GPU, ms", "ratio"), [row])


def tests():
    left = DEADLINE_SECONDS - (time.time() - psutil.Process().create_time())
    workers = str(min(4, len(os.sched_getaffinity(0))))
    command = [sys.executable, "-m", "pytest", "-q", "-n", workers, *ROOT.glob("tests/*/test_cuda*.py")]
    subprocess.run(command, cwd=ROOT, check=True, timeout=max(left, 1))
    return "The CUDA tests passed."


PARTS = {"race": against_jaxmarl, "league": league, "pictures": pictures, "tests": tests}


def main(names):
    """A part that fails does not keep the others from running."""
    if names == ["install"]:
        peers.command("jaxmarl_gpu")
        return 0
    if unknown := set(names) - set(PARTS):
        return f"There is no part called {unknown.pop()}. The parts are: {', '.join(PARTS)}."
    if not torch.cuda.is_available():
        return f"This needs a CUDA GPU, and torch {torch.__version__} finds none."
    print(f"On {torch.cuda.get_device_name()}. Each cell is a median (least to most).", flush=True)
    failed = []
    for name in names or PARTS:
        try:
            print(f"\n{PARTS[name]()}", flush=True)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    return f"These parts failed: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
