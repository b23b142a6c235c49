"""Self-play on Connect Four beside OpenSpiel's Python MCTS, and beside mctx with Pgx: make bench ARGS=simulations

Run it with nothing else running. Each side counts the simulations that it makes, on one core, and none learns.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import sparring
from benchmarks import peers
from benchmarks.page import HEADS, compared, publish
from benchmarks.peers import self_play
from benchmarks.runs import output
from sparring.search.mcts import Search

REPEATS, SECONDS = 3, 8
SETTINGS = {
    "env": f"openspiel/{self_play.GAME}",
    # At this ratio no update is ever due.
    "learner": {"name": "alphazero", "simulations": self_play.SIMULATIONS, "opening": 0, "replay_ratio": 1e-12},
    "model": {
        "name": "resnet",
        "blocks": self_play.BLOCKS,
        "channels": self_play.CHANNELS,
        "hidden": [self_play.HIDDEN],
    },
    "rollout": {"envs": self_play.GAMES, "length": 4, "shards": 1, "batches": 1},
}


def ours(seconds, seed):
    counts, simulate = [], Search.simulate

    def counted(search, games, *first_edges):
        counts.append(len(games))
        simulate(search, games, *first_edges)

    def play():
        counts.clear()
        next(rounds)
        return sum(counts)

    with (
        mock.patch.object(Search, "simulate", counted),
        tempfile.TemporaryDirectory() as out,
        sparring.start(SETTINGS, seed=seed, runtime="inline", out=out, quiet=True) as run,
    ):
        rounds = iter(run)
        self_play.report(play, seconds)


def main():
    commands = {
        "ours": [sys.executable, "-m", "benchmarks.simulations"],
        "openspiel": [sys.executable, Path(peers.__file__).with_name("openspiel_self_play.py")],
        "mctx": peers.command("mctx_self_play"),
    }
    rounds = [
        {name: json.loads(output([*command, str(SECONDS), str(seed)])[-1]) for name, command in commands.items()}
        for seed in range(REPEATS)
    ]
    rivals = {"OpenSpiel's Python MCTS, simulations/s": "openspiel", "mctx with Pgx, simulations/s": "mctx"}
    publish("simulations", HEADS, [compared(label, rounds, "ours", name) for label, name in rivals.items()])


if __name__ == "__main__":
    ours(float(sys.argv[1]), int(sys.argv[2]))
