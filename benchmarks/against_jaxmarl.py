"""The race against JaxMARL, with an MLP and with a GRU: make bench ARGS="jaxmarl gru"

Both sides take the same number of steps with the same settings, so each run gives a return as well as a speed.
"""

import contextlib
import csv
import itertools
import math
import os
import statistics
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.page import HEADS, compared, publish
from benchmarks.peers import race
from benchmarks.runs import first_update, output, peer, summary_of, training

ROUNDS = int(os.environ.get("ROUNDS", "5"))
MLP_STEPS, GRU_STEPS = 150 * race.BATCH, 50 * race.BATCH
MODULE = f"model={Path(__file__).with_name('modules.py')}:two_layers"
GRU = (
    "model=gru",
    f"model.hidden=[{race.GRU_UNITS}]",
    f"model.window={race.STEPS}",
    f"rollout.batches={race.LAST_BATCHES}",
)
#: The peer's settings, where the recipe has tuned ones.
SETTINGS = {"lr": race.LEARNING_RATE, "gamma": race.DISCOUNT, "gae_lambda": race.GAE_LAMBDA}
#: For each of three agents: forward for acting and for the values, and four passes forward and backward.
FLOP_PER_STEP = 0.8e6
PRODUCT = """
import timeit, numpy
a = numpy.ones((2048, 2048), numpy.float32)
print(2 * 2048**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=5)))
"""


def ours(seed, steps, *words, cores=1):
    """Steps a second, and the mean return of the last batches."""
    settings = (f"learner.{name}={value}" for name, value in SETTINGS.items())
    with training("spread-ppo", f"seed={seed}", f"stop.steps={steps}", *settings, *words, cores=cores) as process:
        summary = summary_of(process)
        with Path(process.out, "metrics.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["metric"] == "return"]
    # A row is the mean over the batches since the row before it.
    ends, first = [int(row["steps"]) for row in rows], steps - race.LAST_BATCHES * race.BATCH
    assert first in ends, "both sides must be averaged over the same batches"
    weights = [(end - start) * (end > first) for start, end in itertools.pairwise([0, *ends])]
    return summary["steps"] / summary["seconds"], statistics.fmean([float(row["value"]) for row in rows], weights)


def theirs(name, seed, steps):
    result = peer(name, 0, seed, steps)
    return result["steps_per_second"], result["return"], result["first_update"]


@contextlib.contextmanager
def empty_caches():
    with tempfile.TemporaryDirectory() as folder:
        caches = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/jax", "NUMBA_CACHE_DIR": f"{folder}/numba"}
        with mock.patch.dict(os.environ, caches):
            yield


def publish_with_returns(name, rows, rounds, steps):
    """Sparring's mean return must not be below the peer's by more than two standard errors of the difference."""
    returns = [[found[key] for found in rounds] for key in ("our return", "their return")]
    means, error = list(map(statistics.mean, returns)), math.hypot(*map(statistics.stdev, returns)) / len(rounds) ** 0.5
    is_reached = means[0] >= means[1] - 2 * error
    verdict = (
        f"{'reached' if is_reached else 'not reached'}: the difference is {means[0] - means[1]:+.2f} ± {2 * error:.2f}"
    )
    publish(
        name,
        HEADS,
        [
            *rows,
            (
                f"JaxMARL's mean return after {steps:,} steps, over {len(rounds)} seeds",
                *(f"{x:.2f}" for x in means),
                verdict,
            ),
        ],
    )
    if not is_reached:
        sys.exit("Sparring did not reach JaxMARL's return, so its speed does not count")


def with_mlp():
    from sparring.workers.device_choice import has_bfloat16

    def one_round(seed):
        found = {}
        found["theirs"], found["their return"], found["their start"] = theirs("jaxmarl_ppo", seed, MLP_STEPS)
        found["ours"], found["our return"] = ours(seed, MLP_STEPS)
        found["processor"] = float(output([sys.executable, "-c", PRODUCT])[-1]) / FLOP_PER_STEP
        found["module"], found["two cores"] = ours(seed, MLP_STEPS, MODULE)[0], ours(seed, MLP_STEPS, cores=2)[0]
        if has_bfloat16("cpu"):
            found["bfloat16"] = ours(seed, MLP_STEPS, "precision=bfloat16", "learner.fused=false")[0]
        found["our start"] = first_update()
        print(found, file=sys.stderr, flush=True)
        return found

    with empty_caches():
        cold = first_update(), theirs("jaxmarl_ppo", 0, 0)[2]
        rounds = [one_round(seed) for seed in range(ROUNDS)]
    label = "JaxMARL, with Sparring in `precision=bfloat16`, steps/s"
    lacking = label, "not run", "", "this processor has no bfloat16"
    rows = [
        compared("JaxMARL, steps/s", rounds, "ours", "theirs"),
        compared(label, rounds, "bfloat16", "theirs") if "bfloat16" in rounds[0] else lacking,
        compared("The processor's limit, steps/s", rounds, "ours", "processor"),
        compared("Sparring on two cores against one, steps/s", rounds, "two cores", "ours"),
        compared("The user's torch MLP against the built-in model, steps/s", rounds, "module", "ours"),
        compared("JaxMARL, seconds to the first update with warm caches", rounds, "our start", "their start", ".1f"),
        ("The same with cold caches, once", *(f"{seconds:.1f}" for seconds in cold), f"{cold[0] / cold[1]:.3g}"),
    ]
    publish_with_returns("jaxmarl", rows, rounds, MLP_STEPS)


def with_gru():
    def one_round(seed):
        found = {}
        found["theirs"], found["their return"], _ = theirs("jaxmarl_gru", seed, GRU_STEPS)
        found["ours"], found["our return"] = ours(seed, GRU_STEPS, *GRU)
        print(found, file=sys.stderr, flush=True)
        return found

    with empty_caches():
        rounds = [one_round(seed) for seed in range(ROUNDS)]
    rows = [compared("JaxMARL's recurrent IPPO, steps/s", rounds, "ours", "theirs")]
    publish_with_returns("gru", rows, rounds, GRU_STEPS)
