"""Running `sparring train` as a user would, and reading what it left; and the bare loop to set beside it."""

import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import peers

SEEDS = (0, 1, 2)
#: These are not for tuning. The manual says where a result with them has led to a change.
HELD_OUT_SEEDS = (100, 101, 102)


def pinned(cores):
    """What holds a new process to the first `cores` usable cores."""
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    if len(chosen) < cores:
        sys.exit(f"this figure needs {cores} cores")
    return lambda: os.sched_setaffinity(0, chosen)


@contextlib.contextmanager
def training(*words, cores=None):
    """The process of a run in a temporary folder."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "sparring", "train", *words, f"out={out}", "--json", "--quiet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=cores and pinned(cores)) as process:
            process.out = out
            yield process


def summary_of(process):
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"{' '.join(process.args)} exited with status {process.returncode}")
    return json.loads(output)


def measured(*words, cores):
    """A run's summary, and the most memory that all its processes held at once, in MB."""
    with training(*words, cores=cores) as process:
        driver, peak = psutil.Process(process.pid), 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [driver, *driver.children(recursive=True)]))
            time.sleep(0.5)
        return summary_of(process), peak / 1e6


def first_update():
    """The seconds from the race's command to the end of its first batch's updates, on one core."""
    began = time.time()
    with training("spread-ppo", "stop.iterations=1", cores=1) as process:
        metrics = Path(process.out, "metrics.csv")
        while process.poll() is None and not (metrics.exists() and "policy_loss" in metrics.read_text()):
            time.sleep(0.01)
        seconds = time.time() - began
        summary_of(process)
    return seconds


def output(command):
    """The lines that a command prints, run on one core."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, preexec_fn=pinned(1)).stdout.splitlines()


def peer(name, *arguments):
    """What a peer's `race.Clock` printed, with the seconds from its command to its `first_update`."""
    command, began = [*peers.command(name), *map(str, arguments)], time.time()
    result = json.loads(output(command)[-1])
    print(name, result, file=sys.stderr, flush=True)
    return result | {"first_update": result["first_update_at"] - began}


def bare_seconds(envs, steps):
    """The copies take their steps in turn, with actions that were drawn beforehand."""
    agents = envs[0].possible_agents
    rows = np.random.default_rng(0).integers(envs[0].action_space(agents[0]).n, size=(steps, len(agents))).tolist()
    drawn = [dict(zip(agents, row, strict=True)) for row in rows]
    began = time.perf_counter()
    for actions, env in zip(drawn, itertools.cycle(envs)):
        env.step(actions)
        if not env.agents:
            env.reset()
    return time.perf_counter() - began


def show(label, values, form=".4f"):
    print(
        f"{label}: median {statistics.median(values):{form}} ({', '.join(f'{v:{form}}' for v in values)})", flush=True
    )
