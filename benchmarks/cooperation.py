"""What teams score when they talk, and with strangers: python -m benchmarks.cooperation [TABLE[:WORD,...] ...]

Each table is rewritten in docs/cooperation.md. The SMAX row needs that suite's package.
"""

import contextlib
import functools
import statistics

import numpy as np

import sparring
from benchmarks.runs import HELD_OUT_SEEDS
from benchmarks.scores import cost, interval, main, number, over_seeds, trained
from sparring.methods.fcp import three_levels
from sparring.population.results import mean_of

#: The partners that no agent trains with.
PARTNER_SEEDS = range(200, 208)
#: The self-play agent that FCP is compared with takes as many steps as FCP's response does.
SELF_PLAY = "overcooked-ppo stop.steps=3_856_000"


def team_score(run):
    """Each agent's mean return, or the share of battles won."""
    (played,) = sparring.evaluate(run, episodes=1000, seed=1, trust=True)["lineups"]
    ((team, returns),) = played["returns"].items()
    return played["info"][team].get("battle_won", returns)["mean"]


def talking(command):
    return over_seeds(team_score, HELD_OUT_SEEDS if "doors" in command else HELD_OUT_SEEDS[:1], command, digits=3)


@functools.cache
def partners(env, seed):
    """A self-play agent before its training, at half of its final score, and at the end."""
    with trained(f"overcooked-ppo {env} rollout.batches=8", seed, start=True) as run:
        snapshots, returns = [run.strategy()], []
        for progress in run:
            snapshots.append(progress.strategy())
            returns.append(progress.score)
    return [snapshots[level] for level in three_levels(returns)]


def with_partner(agent, partner):
    """The mean score in both seats."""
    scores = []
    for first, second in ((agent, partner), (partner, agent)):
        (played,) = sparring.evaluate(teams={"agent_0": first, "agent_1": second}, episodes=32, seed=1)["lineups"]
        scores.append(played["returns"]["agent_0"]["mean"])
    return statistics.mean(scores)


def with_strangers(command, env, seeds, partner_seeds):
    """`[seed, partner, level]`."""
    scores = []
    for seed in seeds:
        with trained(command, seed) as run:
            agent = run.strategy()
            scores.append([[with_partner(agent, level) for level in partners(env, other)] for other in partner_seeds])
    return np.array(scores)


def strangers(command, seeds=HELD_OUT_SEEDS, partner_seeds=PARTNER_SEEDS):
    env = next(word for word in command.split() if word.startswith("env="))
    ours, theirs = (with_strangers(each, env, seeds, partner_seeds) for each in (command, f"{SELF_PLAY} {env}"))
    by_level = (", ".join(number(score, 0) for score in scores.mean(axis=(0, 1))) for scores in (ours, theirs))
    margins = (ours - theirs).mean(axis=2)
    by_seed = ", ".join(number(margin, 0) for margin in margins.mean(axis=1))
    return *by_level, interval(**mean_of(margins.mean(axis=0)), digits=0), by_seed


def hanabi(command):
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(trained(command, seed)) for seed in HELD_OUT_SEEDS[:2]]
        found = sparring.evaluate(*runs, cross_play=True, episodes=2000, seed=1)["cross_play"]
        own = ", ".join(number(found["returns"][index][index]["mean"]) for index in range(len(runs)))
        return own, interval(**found["cross_play"]), interval(**found["gap"]), cost(runs[0])


TABLES = {
    "talking": (
        talking,
        ("median", "seeds", "most seconds"),
        [
            *(f"env=examples/doors.py:Doors learner={name} stop.steps=50_000" for name in ("commnet", "mat", "mappo")),
            "spread-mat",
            "smax-mat",
        ],
    ),
    "strangers": (
        strangers,
        ("FCP with each level", "self-play with each level", "margin", "margin of each seed"),
        [f"overcooked-fcp env=overcooked/{layout}" for layout in ("coordination_ring", "forced_coordination")],
    ),
    "hanabi": (hanabi, ("score of each seed", "cross-play", "gap", "seconds"), ["hanabi-dqn"]),
}

if __name__ == "__main__":
    main("cooperation.md", TABLES)
