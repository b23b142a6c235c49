"""PPO on simple_spread beside other frameworks: make bench, or python -m benchmarks.race [PART ...]

The parts are peers, scaling, maddpg, psro and cfr. Each rewrites its table in docs/performance.md.
Run it with nothing else running. The runners alternate, since a shared machine's speed drifts.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import peers
from benchmarks.page import publish, spread
from benchmarks.peers import race
from benchmarks.runs import measured, pinned, summary_of, training

REPEATS, SECONDS, CFR_ITERATIONS = 5, 8, 3000
PSRO_SECONDS = int(os.environ.get("PSRO_SECONDS", "1800"))
MODULE = f"model={Path(__file__).with_name('modules.py')}:two_layers"
#: For each of three agents: forward for acting and for the values, and four passes forward and backward.
FLOP_PER_STEP = 0.8e6
PRODUCT = """
import timeit, numpy
a = numpy.ones((2048, 2048), numpy.float32)
print(2 * 2048**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=5)))
"""


def output(command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, preexec_fn=pinned(1)).stdout.splitlines()


def peer(name, seed, *words, seconds=SECONDS):
    """Steps a second, and the seconds from its command to its first update."""
    command, began = [*peers.command(name), str(seconds), str(seed), *words], time.time()
    result = json.loads(output(command)[-1])
    print(name, result, file=sys.stderr, flush=True)
    return result["steps_per_second"], result["first_update_at"] - began


def rate(seed, *words, cores=1):
    summary, _ = measured("spread-ppo", f"seed={seed}", f"stop.seconds={SECONDS}", *words, cores=cores)
    return summary["steps"] / summary["seconds"]


def first_update():
    began = time.time()
    with training("spread-ppo", "stop.iterations=1", cores=1) as process:
        metrics = Path(process.out, "metrics.csv")
        while process.poll() is None and not (metrics.exists() and "policy_loss" in metrics.read_text()):
            time.sleep(0.01)
        seconds = time.time() - began
        summary_of(process)
    return seconds


def one_round(seed):
    found = {}
    found["jaxmarl"], found["jaxmarl start"] = peer("jaxmarl_ppo", seed)
    found["ours"], found["our start"] = rate(seed), first_update()
    found["processor"] = float(output([sys.executable, "-c", PRODUCT])[-1]) / FLOP_PER_STEP
    found["two cores"] = rate(seed, cores=2)
    found["benchmarl"], found["module"] = peer("benchmarl_ppo", seed)[0], rate(seed, MODULE)
    found["rllib"], found["mpe2"] = peer("rllib_ppo", seed)[0], rate(seed, "env=pettingzoo/mpe/simple_spread")
    found["rllib trimmed"] = peer("rllib_ppo", seed, "trimmed")[0]
    print(found, file=sys.stderr, flush=True)
    return found


def against_peers():
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(JAX_COMPILATION_CACHE_DIR=f"{cache}/jax", NUMBA_CACHE_DIR=f"{cache}/numba")
        cold = first_update(), peer("jaxmarl_ppo", 0, seconds=0)[1]
        rounds = [one_round(seed) for seed in range(REPEATS)]
        del os.environ["NUMBA_CACHE_DIR"]

    def row(label, ours, theirs, form=",.0f"):
        medians = (f"{statistics.median(results[name] for results in rounds):{form}}" for name in (ours, theirs))
        return label, *medians, spread([results[ours] / results[theirs] for results in rounds], ".3g")

    rows = [
        row("JaxMARL, steps/s", "ours", "jaxmarl"),
        row("BenchMARL, steps/s", "ours", "benchmarl"),
        row("BenchMARL, with Sparring's network as a torch module, steps/s", "module", "benchmarl"),
        row("RLlib, steps/s", "ours", "rllib"),
        row("RLlib, with Sparring stepping mpe2 too, steps/s", "mpe2", "rllib"),
        row("The same, with RLlib given mpe2 as Sparring trims it, steps/s", "mpe2", "rllib trimmed"),
        row("The processor's limit, steps/s", "ours", "processor"),
        row("Sparring on two cores against one, steps/s", "two cores", "ours"),
        row("JaxMARL, seconds to the first update with warm caches", "our start", "jaxmarl start", ".1f"),
        ("The same with cold caches, once", *(f"{seconds:.1f}" for seconds in cold), f"{cold[0] / cold[1]:.3g}"),
    ]
    publish("peers", ("against", "Sparring", "the other", "ratio: median (least to most)"), rows)


def scaling():
    def row(label, steps, *words):
        summary, memory = measured("spread-ppo", f"stop.steps={steps}", *words, cores=1)
        return label, f"{summary['steps']:,}", f"{1e6 * summary['seconds'] / summary['steps']:.1f}", f"{memory:,.0f}"

    # With cold caches, the compiler's memory would count.
    first_update()
    rows = [
        row("The race", 320_000),
        row("Ten times as long", 3_200_000),
        row("Ten times the copies", 320_000, "rollout.envs=1280"),
        row("Ten times the steps in a batch", 320_000, "rollout.length=250"),
        row("30 agents", 32_000, "env.N=30"),
    ]
    publish("scaling", ("run", "steps", "microseconds for a step", "peak memory of all processes, MB"), rows)


def maddpg():
    words = (
        *(
            "learner=maddpg",
            "env.continuous_actions=true",
            "learner.n_step=1",
            f"learner.batch_size={race.REPLAY_BATCH}",
        ),
        f"learner.replay_ratio={race.REPLAY_BATCH * race.REPLAY_UPDATES / race.BATCH}",
    )
    ours, theirs = zip(
        *((rate(seed, *words), peer("benchmarl_maddpg", seed, seconds=4)[0]) for seed in range(REPEATS)), strict=True
    )
    ratios = spread([one / other for one, other in zip(ours, theirs, strict=True)], ".3g")
    row = "BenchMARL's MADDPG, steps/s", *(f"{statistics.median(rates):,.0f}" for rates in (ours, theirs)), ratios
    publish("maddpg", ("against", "Sparring", "the other", "ratio: median (least to most)"), [row])


def psro():
    lines = output([*peers.command("openspiel_psro"), str(PSRO_SECONDS), "0"])
    theirs = [json.loads(line) for line in lines if line.startswith(b"{")]
    best = min(theirs, key=lambda point: point["nash_conv"])
    rows = []
    for label, compiled in (("the compiled tree", "true"), ("through pyspiel", "false")):
        with training("leduc-psro", f"env.compile={compiled}", f"stop.score={best['nash_conv']}", cores=1) as process:
            seconds = summary_of(process)["seconds"]
        rows.append((f"Sparring, {label}", f"{seconds:.2f}", f"{best['seconds'] / seconds:,.0f}"))
    rows.append((f"OpenSpiel, which ran for {theirs[-1]['seconds']:,.0f} s", f"{best['seconds']:,.0f}", "1"))
    publish("psro", ("runner", f"seconds to NashConv {best['nash_conv']:.3f}", "times as fast"), rows)


def cfr():
    """Sparring's time includes its rounds of NashConv and of logging. LiteEFG's is that of its iterations alone."""
    words, pairs = ("env=openspiel/leduc_poker", "method=cfr", "method.variant=cfr+"), []
    for _ in range(REPEATS):
        theirs = [float(word) for word in output([*peers.command("liteefg_cfr"), str(CFR_ITERATIONS)])[-1].split()]
        with training(*words, f"stop.iterations={CFR_ITERATIONS}", cores=1) as process:
            summary = summary_of(process)
        pairs.append((CFR_ITERATIONS / summary["seconds"], theirs[0]))
    medians = (f"{statistics.median(rates):,.0f}" for rates in zip(*pairs, strict=True))
    rows = [
        ("LiteEFG 1.0.0, iterations/s", *medians, spread([ours / other for ours, other in pairs], ".3g")),
        (f"NashConv after {CFR_ITERATIONS:,} iterations", f"{summary['nash_conv']:.1e}", f"{theirs[1]:.1e}", ""),
    ]
    publish("cfr", ("against", "Sparring", "the other", "ratio: median (least to most)"), rows)


if __name__ == "__main__":
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    parts = {"peers": against_peers, "scaling": scaling, "maddpg": maddpg, "psro": psro, "cfr": cfr}
    for name in sys.argv[1:] or parts:
        parts[name]()
