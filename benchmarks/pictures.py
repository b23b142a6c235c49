"""Pictures and boards: make bench ARGS=pictures, or python -m benchmarks.pictures [pong] [resnet]

PPO on Pong beside Sample Factory, and a residual network beside the processor's rate of matrix products.
Run it with nothing else running. The runners alternate, since a shared machine's speed drifts.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import timeit
from pathlib import Path
from unittest import mock

import numpy as np
from gymnasium import spaces

import sparring
from benchmarks.page import publish, spread
from benchmarks.peers import overlay, pong
from benchmarks.runs import pinned, summary_of, training
from sparring.policies.models import MODELS
from sparring.policies.network import Network
from sparring.runtimes.cores import one_thread

REPEATS, SECONDS, ROUND_BATCHES = 3, 8, 8
HEADS = "against", "Sparring", "the other", "ratio: median (least to most)"
PONG = (
    f"env=gymnasium/{pong.GAME}",
    "learner=ppo",
    f"learner.epochs={pong.EPOCHS}",
    f"learner.minibatches={pong.MINIBATCHES}",
    f"learner.lr={pong.LEARNING_RATE}",
    f"learner.clip={pong.CLIP}",
    "model=cnn",
    f"model.channels={list(pong.CHANNELS)}",
    f"model.hidden=[{pong.HIDDEN}]",
    "model.activation=relu",
    f"rollout.envs={pong.ENVS}",
    f"rollout.length={pong.STEPS}",
    # The learner's state returns to the driver after each job. Sample Factory saves its own only every two minutes.
    f"rollout.batches={ROUND_BATCHES}",
    "device=cpu",
)
SERIAL = {"serial_mode": True, "num_workers": 1, "num_envs_per_worker": pong.ENVS}
#: Each is tried once, and the fastest is raced. `threads` is torch's count in the learner.
ASYNCHRONOUS = [
    {
        "async_rl": True,
        "num_workers": workers,
        "num_envs_per_worker": pong.ENVS // workers,
        "worker_num_splits": splits,
        "batched_sampling": batched,
        "threads": threads,
    }
    for workers, splits, batched, threads in ((1, 1, True, 1), (1, 2, False, 1), (2, 1, True, 1), (2, 2, False, 2))
]
BOARD, BLOCKS, CHANNELS, BATCH, ACTIONS, PRODUCT_SIDE = (3, 6, 7), 4, 32, 256, 7, 2048


def sample_factory(seed, cores, threads=1, **options):
    words = [str(SECONDS), str(seed), *(f"--{key}={value}" for key, value in options.items())]
    done = subprocess.run(
        [*overlay.command("sample_factory_ppo"), *words],
        env=overlay.environment("sample_factory_ppo", "ale") | {"OMP_NUM_THREADS": str(threads)},
        check=True,
        stdout=subprocess.PIPE,
        preexec_fn=pinned(cores),
    )
    rate = json.loads(done.stdout.splitlines()[-1])["steps_per_second"]
    print(f"Sample Factory, {options}, {threads=}: {rate:.0f}", file=sys.stderr, flush=True)
    return rate


def ours(seed, cores):
    """As on the other side, the first batches are not timed. The rate is that of the second round, with its logging."""
    words = *PONG, f"rollout.shards={cores}", f"seed={seed}", f"stop.iterations={2 * ROUND_BATCHES}"
    with mock.patch.dict(os.environ, overlay.environment("ale")), training(*words, cores=cores) as process:
        summary_of(process)
        with Path(process.out, "metrics.csv").open() as file:
            ends = {int(row["steps"]): float(row["seconds"]) for row in csv.DictReader(file)}
    steps = ROUND_BATCHES * pong.BATCH
    return steps / (ends[2 * steps] - ends[steps])


def row(label, ours, theirs, form=",.0f"):
    medians = (f"{statistics.median(rates):{form}}" for rates in (ours, theirs))
    return label, *medians, spread([one / other for one, other in zip(ours, theirs, strict=True)], ".3g")


def race_on_pong():
    fastest = max(ASYNCHRONOUS, key=lambda options: sample_factory(0, 2, **options))
    rounds = [
        (
            sample_factory(seed, 1, **SERIAL),
            ours(seed, 1),
            sample_factory(seed, 1, **SERIAL, sparring_env=True),
            ours(seed, 2),
            sample_factory(seed, 2, **fastest),
        )
        for seed in range(REPEATS)
    ]
    serial, one_core, same_env, two_cores, asynchronous = zip(*rounds, strict=True)
    setting = f"{fastest['num_workers']} × {fastest['num_envs_per_worker']} copies"
    rows = [
        row("Sample Factory in serial mode, one core, steps/s", one_core, serial),
        row("The same, with Sample Factory given Sparring's preprocessing", one_core, same_env),
        row(f"Sample Factory in asynchronous mode ({setting}), two cores, steps/s", two_cores, asynchronous),
    ]
    publish("pong", HEADS, rows)


def residual_network():
    """Only the operations of direct convolutions are counted. The time also covers the dense layers."""
    rng, game = np.random.default_rng(0), sparring.Spaces(spaces.Box(0, 1, BOARD), spaces.Discrete(ACTIONS))
    choice = MODELS.choose({"name": "resnet", "blocks": BLOCKS, "channels": CHANNELS}, "model")
    network, (planes, height, width) = Network.initial((0,), game, choice, 1.0, rng), BOARD
    boards = network.rows(rng.integers(2, size=(BATCH, game.observations.size)).astype(np.float32))
    operations = BATCH * 2 * 9 * height * width * CHANNELS * (planes + 2 * BLOCKS * CHANNELS)
    matrix = np.ones((PRODUCT_SIDE, PRODUCT_SIDE), np.float32)

    def gflops(work, count, calls):
        return count * calls / timeit.timeit(work, number=calls) / 1e9

    with one_thread():
        network.outputs(boards)
        pairs = [
            (
                gflops(lambda: network.outputs(boards), operations, 20),
                gflops(lambda: matrix @ matrix, 2 * PRODUCT_SIDE**3, 2),
            )
            for _ in range(9)
        ]
    publish("resnet", HEADS, [row("The processor's matrix products, GFLOP/s", *zip(*pairs, strict=True), ".1f")])


def main(names=()):
    parts = {"resnet": residual_network, "pong": race_on_pong}
    for name in names or parts:
        parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
