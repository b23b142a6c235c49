"""Solving games, and exact NashConv: python -m benchmarks.tabular [PART ...]

The parts are variants, solving, walks, growth and large. Each rewrites its table in docs/solving.md. Run it with
nothing else running.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks import page
from benchmarks.runs import pinned, summary_of, training
from examples import kuhn_pettingzoo, kuhn_rules
from sparring.envs.catalog import open_env
from sparring.envs.trees.build import build_tree
from sparring.envs.trees.cache import CachedTree
from sparring.games.cfr import CFR, VARIANTS

DICE, GOOFSPIEL = "examples/dice.py:Dice", "openspiel/goofspiel(num_cards=5,imp_info=True)"


def publish(name, heads, rows):
    page.publish(name, heads, rows, "solving.md")


def cold(*words):
    """Run a command with empty caches. Return its result, its seconds of wall clock, and its peak memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "sparring", *words, *[f"out={folder}/run"] * (words[0] == "train")]
        began, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
        process = subprocess.Popen([*command, "--json", "--quiet"], stdout=subprocess.PIPE, env=environment)
        output, (_, _, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        return json.loads(output), time.perf_counter() - began, usage.ru_maxrss / 1e6


def variants():
    def nash_conv(env, variant):
        with training(f"env={env}", "method=cfr", f"method.variant={variant}", "stop.iterations=1000") as process:
            return f"{summary_of(process)['nash_conv']:.1e}"

    games = "openspiel/kuhn_poker", "openspiel/leduc_poker", "openspiel/liars_dice", GOOFSPIEL
    rows = [(f"`{env}`", *(nash_conv(env, variant) for variant in VARIANTS)) for env in games]
    publish("variants", ("NashConv after 1,000 iterations", *(f"`{variant}`" for variant in VARIANTS)), rows)


def solving():
    def row(*words):
        summary, seconds, _ = cold("train", *words)
        figures = f"{summary['nash_conv']:.2g}", f"{summary['returns']['player_0']:.5f}", f"{summary['iterations']:,}"
        print(cells := (f"`{' '.join(words)}`", *figures, f"{summary['seconds']:.2f}", f"{seconds:.0f}"), flush=True)
        return cells

    rows = [
        row("env=openspiel/leduc_poker", "method=cfr"),
        *(row(f"env={env}", "method=cfr", "stop.score=0.001") for env in (DICE, "openspiel/liars_dice", GOOFSPIEL)),
        row("env=openspiel/leduc_poker", "method=psro", "learner=exact", "stop.score=0.02"),
    ]
    heads = "`sparring train`", "NashConv", "first player's value", "iterations", "seconds of solving", "wall clock"
    publish("solving", heads, rows)


def walks():
    def rate(env, *words):
        with training(f"env={env}", "learner=mmd", "stop.seconds=8", *words) as process:
            summary = summary_of(process)
        return f"{summary['steps'] / summary['seconds']:,.0f}"

    ways = ["openspiel/kuhn_poker", *(f"examples/kuhn_{way}.py:Kuhn" for way in ("pettingzoo", "rules", "compiled"))]
    rows = []
    for env in (*ways, DICE):
        nodes, seconds, _, _ = measure(env, {}, repeats=2)
        rows.append((f"`{env}`", f"{nodes:,}", f"{seconds:.2f}", rate(env), rate(env, "env.compile=false")))
    publish(
        "walks", ("`env`", "nodes", "seconds to walk and check", "`mmd` on the tree, steps/s", "not compiled"), rows
    )


class Rules(kuhn_rules.Kuhn):
    def __init__(self, cards):
        super().__init__()
        self.size = cards

    def chance_outcomes(self):
        return [(card, 1 / (self.size - len(self.cards))) for card in range(self.size) if card not in self.cards]

    def observation(self, player):
        return [player, self.cards[player], *[*self.moves, -1, -1][:2]]


class Environment(kuhn_pettingzoo.Kuhn):
    def __init__(self, cards):
        super().__init__()
        self.size = cards

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.deck = [self.rng.randrange(self.size) for _ in self.agents]

    def observe(self, agent):
        seat = self.possible_agents.index(agent)
        return [seat, self.deck[seat], *[*self.moves, -1, -1][:2], *[0] * 7]


def _measure(env, options, repeats):
    pinned(1)()
    CachedTree.load = CachedTree.save = lambda *_: None
    # A small game compiles the kernels.
    form = build_tree(open_env("openspiel/kuhn_poker", {}).source, True).form
    CFR(form.players, form.endings, form.stakes, VARIANTS["dcfr"]).iterate(1)
    before, source = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, open_env(env, options).source
    for _ in range(repeats):
        began = time.perf_counter()
        form = (tree := build_tree(source, required=True)).form
        seconds = time.perf_counter() - began
    solver, began = CFR(form.players, form.endings, form.stakes, VARIANTS["dcfr"]), time.perf_counter()
    solver.iterate(200)
    iteration = (time.perf_counter() - began) / 200
    return len(tree), seconds, iteration, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3


def measure(env, options, repeats=1):
    """In a new process: a tree's nodes, the seconds of its walk and of a CFR iteration, and the MB that they add."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_measure, env, options, repeats).result()


def growth():
    rows = []
    for label, env in (("Rules in Python", Rules), ("PettingZoo", Environment)):
        small, large = (measure(env, {"cards": cards}) for cards in (100, 316))
        forms = zip(small, large, (",", ".1f", ".2g", ",.0f"), (1, 1, 1000, 1), strict=True)
        rows.append((label, *(f"{a * unit:{form}} to {b * unit:{form}} (×{b / a:.1f})" for a, b, form, unit in forms)))
    publish("growth", ("Kuhn poker with 100 cards, and with 316", "nodes", "walk, s", "iteration, ms", "MB"), rows)


def large():
    rows = []
    for env in ("openspiel/phantom_ttt", "openspiel/dark_hex(board_size=3)"):
        result, seconds, memory = cold("exploit", "random", f"env={env}")
        rows.append((f"`{env}`", f"{result['nash_conv']:.6f}", f"{seconds:.0f}", f"{memory:.1f}"))
    publish("large", ("`sparring exploit random`", "NashConv", "seconds of wall clock", "GB"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (variants, solving, walks, growth, large)}
    for name in sys.argv[1:] or parts:
        parts[name]()
