"""How well the recipes and the defaults learn: python -m benchmarks.learning [any of the FIGURES]"""

import statistics
import sys
from pathlib import Path

import gymnasium
import pyspiel

import sparring
from benchmarks import openspiel_judge
from benchmarks.runs import SEEDS, show, summary_of, training

#: The second is simultaneous.
OTHER_GAMES = ("liars_dice", "goofspiel(num_cards=4,imp_info=True)", "tic_tac_toe")


def nash_conv_at(run, episodes):
    """The last figure logged within that many training episodes."""
    metrics = run.metrics
    rows = zip(metrics["episodes"], metrics["metric"], metrics["value"], strict=True)
    return [value for played, metric, value in rows if metric == "nash_conv" and played <= episodes][-1]


def poker(recipe, game, marks):
    figures, differences = {mark: [] for mark in marks}, []
    for seed in SEEDS:
        with training(recipe, f"seed={seed}", f"stop.episodes={max(marks)}") as process:
            summary = summary_of(process)
            for mark in marks:
                figures[mark].append(nash_conv_at(sparring.open(summary["path"]), mark))
            theirs = openspiel_judge.nash_conv(pyspiel.load_game(game), sparring.load(summary["path"]))
            differences.append(abs(theirs - summary["nash_conv"]))
    for mark, values in figures.items():
        show(f"{recipe}, NashConv at {mark:,} episodes", values)
    show(f"{recipe}, difference from OpenSpiel's nash_conv", differences, ".1e")


def defaults():
    for game in OTHER_GAMES:
        values = []
        for seed in SEEDS:
            with training(
                f"env=openspiel/{game}", "method=psro", f"seed={seed}", "stop.episodes=10_000_000"
            ) as process:
                values.append(nash_conv_at(sparring.open(summary_of(process)["path"]), 10_000_000))
        uniform = sparring.exploit("random", env=f"openspiel/{game}")["nash_conv"]
        show(f"{game}, NashConv at 10,000,000 episodes (uniform play: {uniform:.4f})", values)


def cartpole():
    while_training, afterwards = [], []
    for seed in SEEDS:
        with training("cartpole-ppo", f"seed={seed}") as process:
            summary = summary_of(process)
            strategy = sparring.load(summary["path"])
        while_training.append(summary["returns"]["agent"])
        afterwards.append(statistics.mean(balance(strategy, episode) for episode in range(100)))
    show(f"cartpole-ppo, mean of the last 100 training episodes at {summary['steps']:,} steps", while_training, ".1f")
    show("cartpole-ppo, mean of 100 fresh episodes in Gymnasium", afterwards, ".1f")


def balance(strategy, seed):
    env, player = gymnasium.make("CartPole-v1"), strategy.player(seed=seed)
    (observation, _), total, over = env.reset(seed=seed), 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(player.act(observation))
        total, over = total + reward, terminated or truncated
    return total


def hill():
    env, shares = f"{Path(__file__).parents[1]}/examples/hill.py:Hill", []
    for seed in SEEDS:
        with training(f"env={env}", "method=psro", "learner=ppo", "stop.iterations=10", f"seed={seed}") as process:
            run = summary_of(process)["path"]
            games = [
                sparring.evaluate(run, teams={theirs: f"{run}@{theirs}:0"}, env=env, episodes=500)["lineups"][0][
                    "wins"
                ][ours]
                for ours, theirs in (("red", "blue"), ("blue", "red"))
            ]
        shares.append(statistics.mean(wins["mean"] for wins in games))
    show("psro on the hill, two against two: share of 1,000 games won against its first member", shares, ".3f")


def spread():
    returns = []
    for seed in SEEDS:
        with training("spread-ppo", f"seed={seed}") as process:
            judged = sparring.evaluate(summary_of(process)["path"], env="pettingzoo/mpe/simple_spread", episodes=1000)
        returns.append(judged["lineups"][0]["returns"]["agent"]["mean"])
    show("spread-ppo, return of each agent over 1,000 episodes in mpe2", returns, ".2f")


FIGURES = {
    "kuhn": lambda: poker("kuhn-psro", "kuhn_poker", (2_000_000,)),
    "defaults": defaults,
    "cartpole": cartpole,
    "hill": hill,
    "spread": spread,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or FIGURES:
        FIGURES[name]()
