"""What the population methods score: python -m benchmarks.methods [TABLE[:WORD,...] ...]

Each table is rewritten in docs/methods.md. With words, only the rows whose settings hold one of them are run again.
"""

import contextlib
import functools
import statistics
from unittest import mock

import sparring
from benchmarks import judges
from benchmarks.defaults import against_random, nash_conv
from benchmarks.runs import HELD_OUT_SEEDS, SEEDS
from benchmarks.scores import cost, interval, main, number, over_seeds, trained
from examples import duos
from sparring.envs.trees import build
from sparring.evaluation.responses import BATCHES
from sparring.experiment.defaults import ROLLOUTS


def curve(run, metric):
    columns = run.metrics
    rows = zip(columns["metric"], columns["seconds"], columns["value"], strict=True)
    return [(seconds, value) for name, seconds, value in rows if name == metric]


def poker(command):
    finals, reached, seconds = [], [], []
    for seed in SEEDS:
        with trained(command, seed) as run:
            finals.append(run.summary["nash_conv"])
            reached.append(next((at for at, value in curve(run, "nash_conv") if value <= 0.3), float("inf")))
            seconds.append(run.summary["seconds"])
    seeds, soon = ", ".join(number(final, 3) for final in finals), statistics.median(reached)
    return number(statistics.median(finals), 3), seeds, f"{soon:.1f}".replace("inf", "never"), f"{max(seconds):.0f}"


def held_out(measure):
    return functools.partial(over_seeds, measure, HELD_OUT_SEEDS, digits=3)


def hidden(command):
    """A run of half an hour has one seed."""
    seeds = HELD_OUT_SEEDS[:1] if "stop.seconds" in command else HELD_OUT_SEEDS
    return over_seeds(nash_conv, seeds, command, digits=3)


def search(command):
    with trained(command) as run:
        name = run.config["env"]["name"].removeprefix("openspiel/")
        bot, label = (judges.perfect, "minimax") if name == "tic_tac_toe" else (judges.mcts, "MCTS")
        wins, draws, losses = judges.against_search(run.strategy(), name, bot)
        return label, f"{wins}, {draws}, {losses}", f"{(wins + draws / 2) / (wins + draws + losses):.1%}", cost(run)


def against_slime_bot(run):
    return judges.against_slime_bot(run.strategy()).mean()


def best_and_last(command):
    """The run is rated, since no tree is small enough for it to walk. The exact figures are computed afterwards."""
    found = []
    for seed in HELD_OUT_SEEDS:
        with contextlib.ExitStack() as stack:
            with mock.patch.dict(build.QUICK_NODES, dict.fromkeys(build.QUICK_NODES, 0)):
                run = stack.enter_context(trained(command, seed))
            assert "elo" in run.summary
            found.append([nash_conv(f"{run.path}@{which}") for which in ("best", "last")])
    return [", ".join(number(figure, 3) for figure in figures) for figures in zip(*found, strict=True)]


def trained_exploitability(command):
    """The two responses train five times as long as they do by default."""
    envs, length, _ = ROLLOUTS["compiled"]
    with trained(command, HELD_OUT_SEEDS[0]) as run:
        stop = {"steps": 5 * BATCHES["compiled"] * envs * length * 2}
        found = sparring.exploit(run, runtime="inline", quiet=True, stop=stop)
        gains = (number(gain["mean"]) for gain in found["gains"].values())
        return interval(found["nash_conv"], *found["interval"]), *gains, cost(run)


def found_and_exact(command):
    with trained(command) as run:
        found, exact = sparring.exploit(run, train=True, runtime="inline", quiet=True), run.summary["nash_conv"]
        share = f"{found['nash_conv'] / exact:.0%}"
        return (
            number(exact),
            interval(found["nash_conv"], *found["interval"]),
            share,
            f"{found['training']['seconds']:.0f}",
        )


def between_teams(run):
    return duos.nash_conv(run.strategy())


def best_member(command):
    with trained(command) as run:
        (found,) = sparring.evaluate(run, seed=1)["lineups"][0]["returns"].values()
        return f"{found['mean']:.0f}", cost(run)


TABLES = {
    "hidden": (
        hidden,
        ("median NashConv", "seeds", "most seconds"),
        [
            "leduc-psro",
            "leduc-mmd",
            "env=openspiel/liars_dice learner=mmd stop.episodes=10_000_000",
            "env=openspiel/phantom_ttt stop.steps=10_000_000",
            "env=openspiel/phantom_ttt stop.seconds=1800",
            "env=openspiel/dark_hex(board_size=3) stop.steps=10_000_000",
        ],
    ),
    "poker": (
        poker,
        ("median NashConv", "seeds", "median seconds to 0.3", "most seconds"),
        ["leduc-p2sro", "leduc-nfsp", "kuhn-fsp", "kuhn3-jpsro"],
    ),
    "search": (
        search,
        ("opponent", "wins, draws, losses", "score", "seconds"),
        [
            *(f"env=openspiel/tic_tac_toe method={name} stop.episodes=3_000_000" for name in ("self_play", "league")),
            "connect-four-league",
        ],
    ),
    "euchre": (
        held_out(against_random),
        ("median share of the hands won", "seeds", "most seconds"),
        [
            "env=openspiel/euchre stop.seconds=300",
            "env=openspiel/euchre method=self_play method.symmetric=true stop.steps=1_000_000",
        ],
    ),
    "best": (
        best_and_last,
        ("NashConv of `@best`", "of `@last`"),
        [
            f"env=openspiel/{game} method=joint stop.steps=1_000_000"
            for game in ("kuhn_poker", "leduc_poker", "liars_dice")
        ],
    ),
    "volleyball": (held_out(against_slime_bot), ("median score", "seeds", "most seconds"), ["slimevolley-league"]),
    "tag": (
        trained_exploitability,
        ("NashConv, at least", "the predators' gain", "the prey's gain", "seconds"),
        ["tag-league", "tag-league method=joint"],
    ),
    "duos": (
        held_out(between_teams),
        ("median NashConv", "seeds", "most seconds"),
        [
            *(
                f"examples/duos.yaml method={method} learner={learner}"
                for method in ("league", "fsp", "psro")
                for learner in ("mappo", "qmix")
            ),
            "examples/duos.yaml method=fsp learner=qmix stop.iterations=60",
            "examples/duos.yaml method=league learner=mappo method.solver=null",
            *(f"env=examples/duos.py:Duos method={method} learner=mappo" for method in ("league", "fsp")),
        ],
    ),
    "pbt": (best_member, ("return", "seconds"), ["cartpole-pbt", "cartpole-pbt method.replace=0"]),
    "exploit": (
        found_and_exact,
        ("exact NashConv", "found by training", "share", "seconds"),
        ["leduc-psro stop.score=0.5"],
    ),
}

if __name__ == "__main__":
    main("methods.md", TABLES)
