"""Speed and memory of `leduc-psro`: python -m benchmarks.speed [tree pyspiel]

Run it with nothing else running. The runners alternate, since a shared machine's speed drifts.
"""

import subprocess
import sys

from benchmarks import peers
from benchmarks.runs import SEEDS, measured, pinned, show

PEER_EPISODES = 20_000
#: Through pyspiel a whole run takes many times longer, so only its beginning is timed.
PYSPIEL_EPISODES = 6_000_000


def peer_rate(seed):
    command = [*peers.command("openspiel_dqn"), str(PEER_EPISODES), str(seed)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, preexec_fn=pinned(1)).stdout)


def own_rate(seed, cores, *words):
    """Training episodes a second, and the most memory that all its processes held at once, in MB."""
    summary, memory = measured("leduc-psro", f"seed={seed}", *words, cores=cores)
    return summary["episodes"] / summary["seconds"], memory


def compare(label, ours, theirs):
    show(f"{label}, episodes/s", ours, ",.0f")
    show("OpenSpiel's DQN beside it, episodes/s", theirs, ",.0f")
    show(f"{label}, times the DQN", [a / b for a, b in zip(ours, theirs, strict=True)], ".1f")


def tree():
    runs = [(peer_rate(seed), own_rate(seed, 1)[0], *own_rate(seed, 2)) for seed in SEEDS]
    theirs, one, two, memory = zip(*runs, strict=True)
    compare("flattened tree, one core", one, theirs)
    show("flattened tree, two cores, episodes/s", two, ",.0f")
    show("two cores against one", [b / a for a, b in zip(one, two, strict=True)], ".2f")
    show("peak memory of all processes on two cores, MB", memory, ",.0f")


def pyspiel():
    words = "env.compile=false", f"stop.episodes={PYSPIEL_EPISODES}"
    theirs, ours = zip(*((peer_rate(seed), own_rate(seed, 1, *words)[0]) for seed in SEEDS), strict=True)
    compare("through pyspiel, one core", ours, theirs)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("tree", "pyspiel"):
        {"tree": tree, "pyspiel": pyspiel}[name]()
