"""The race on simple_spread beside PufferLib 3: make bench ARGS=pufferlib, or python -m benchmarks.puffer

Run it with nothing else running. The first run compiles PufferLib's extension, which needs a C++ compiler.
"""

import json
import subprocess

from benchmarks.page import publish
from benchmarks.peers import overlay
from benchmarks.pictures import HEADS, row
from benchmarks.runs import pinned, summary_of, training

REPEATS, SECONDS = 3, 8


def pufferlib(seed):
    command, variables = overlay.command("pufferlib_ppo"), overlay.environment("pufferlib_ppo")
    output = subprocess.check_output([*command, str(SECONDS), str(seed)], env=variables, preexec_fn=pinned(1))
    return json.loads(output.splitlines()[-1])["steps_per_second"]


def ours(seed):
    with training("spread-ppo", f"seed={seed}", f"stop.seconds={SECONDS}", cores=1) as process:
        summary = summary_of(process)
    return summary["steps"] / summary["seconds"]


def main():
    rates = zip(*((ours(seed), pufferlib(seed)) for seed in range(REPEATS)), strict=True)
    publish("pufferlib", HEADS, [row("PufferLib 3.0.0, steps/s", *rates)])


if __name__ == "__main__":
    main()
