"""What a game and a budget give, with no other setting: make bench ARGS=defaults

It writes the tables in docs/auto.md, and takes the arguments that `scores.py` describes. Each game is also trained with
`method=joint`, which is PPO with constant rates, and with its tuned recipe if it has one.
"""

import functools
import statistics

import sparring
from benchmarks import judges, scores
from benchmarks.runs import HELD_OUT_SEEDS
from benchmarks.scores import over_seeds

BUDGET = "stop.seconds=120"


def nash_conv(run):
    return sparring.exploit(run, quiet=True)["nash_conv"]


def mean_return(run):
    returns = sparring.evaluate(run, episodes=400, seed=1)["lineups"][0]["returns"]
    return statistics.mean(found["mean"] for found in returns.values())


def against_random(run):
    return sparring.evaluate(run, "random", episodes=2000, seed=1)["tournament"]["win_rates"][0][1]["mean"]


def against_mcts(run):
    name = run.config["env"]["name"].removeprefix("openspiel/")
    wins, draws, losses = judges.against_search(run.strategy(), name, judges.mcts, games=200)
    return (wins + draws / 2) / (wins + draws + losses)


def against_slime_bot(run):
    return judges.against_slime_bot(run.strategy(), games=100).mean()


LABELS = {
    nash_conv: "NashConv",
    mean_return: "return",
    against_random: "points against random play",
    against_mcts: "points against MCTS",
    against_slime_bot: "score against the built-in bot",
}
#: For each game, its measure, and its tuned recipes. The defaults were chosen by trials on these.
TUNED_ON = {
    "openspiel/leduc_poker": (nash_conv, "leduc-psro"),
    "examples/dice.py:Dice": (nash_conv,),
    "openspiel/phantom_ttt": (nash_conv,),
    "examples/duos.py:Duos": (nash_conv,),
    "openspiel/connect_four": (against_mcts, "connect-four-league"),
    "openspiel/euchre": (against_random,),
    "slimevolley/match": (against_slime_bot, "slimevolley-league"),
    "mpe/simple_spread": (mean_return, "spread-mappo"),
}
#: No default was chosen by a trial on one of these.
HELD_OUT = {
    "openspiel/kuhn_poker(players=3)": (nash_conv, "kuhn3-jpsro"),
    "openspiel/breakthrough(rows=6,columns=6)": (against_mcts,),
    "openspiel/spades": (against_random,),
    "mpe/simple_reference": (mean_return,),
}


def row(measures, command):
    median, seeds, _ = over_seeds(measures[command], HELD_OUT_SEEDS, command, digits=3)
    return LABELS[measures[command]], median, seeds


def table(games):
    measures = {
        f"{start} {BUDGET}": measure
        for env, (measure, *recipes) in games.items()
        for start in (f"env={env}", f"env={env} method=joint", *recipes)
    }
    return functools.partial(row, measures), ("measure", "median", "seeds"), list(measures)


def main(arguments=None):
    scores.main("auto.md", {"tuned_on": table(TUNED_ON), "held_out": table(HELD_OUT)}, arguments)


if __name__ == "__main__":
    main()
