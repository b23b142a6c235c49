"""How long each solver takes, on a usual table and at its limit: python -m benchmarks.solvers

Payoffs are drawn from a normal distribution, so that half of the members are in the equilibrium. Seconds are the
processor's, on one thread.
"""

import math
import time

import numpy as np

from benchmarks.page import publish
from sparring.games.solvers import CONSTANT_SUM, MAX_CELLS, SOLVERS, refusal
from sparring.games.tables import nash_gap
from sparring.runtimes.cores import one_thread


def drawn(*members):
    table = np.random.default_rng(0).normal(size=(len(members), *members))
    return table - table.mean(axis=0)


def timed(name, table):
    began = time.process_time()
    mixtures = SOLVERS[name](table)
    seconds, gap = time.process_time() - began, nash_gap(table, mixtures) / np.ptp(table)
    return f"{' × '.join(map(str, table.shape[1:]))}: {seconds:.1f} s, gap {gap:.0e}"


def rows():
    for name in sorted(SOLVERS.keys() - {"uniform"}):
        side, edge = math.isqrt(MAX_CELLS[name]), int(MAX_CELLS[name] ** (1 / 3))
        usual = 60 if refusal(name, [500, 500]) else 500
        three = "" if name in CONSTANT_SUM else timed(name, drawn(edge, edge, edge))
        yield [f"`{name}`", timed(name, drawn(usual, usual)), timed(name, drawn(side, side)), three]
    conventions = np.stack([np.diag(np.linspace(1, 2, math.isqrt(MAX_CELLS["alpharank"])))] * 2)
    yield ["`alpharank`, with a strict equilibrium for each member", "", timed("alpharank", conventions), ""]


if __name__ == "__main__":
    with one_thread():
        publish(
            "solvers", ["solver", "two teams", "two teams, at its limit", "three teams, at its limit"], list(rows())
        )
