"""What each learner scores: python -m benchmarks.learners [TABLE[:WORD,...] ...] [--missing] [--processes N]

Each table is rewritten in docs/learners.md. With words, only the rows whose settings hold one of them are run again.
"""

import statistics
import tempfile
from pathlib import Path

import sparring
from benchmarks.runs import SEEDS
from benchmarks.scores import cost, main, number, over_seeds, trained

SPREAD = "env=mpe/simple_spread"
LAGGING = "runtime.workers=2 learner="
#: Steps with default options. They were chosen from trial runs with seed 0.
STEPS = {
    **dict.fromkeys(("pg", "a2c"), 1_000_000),
    **{"trpo": 500_000, "ppo": 2_000_000, "mmd": 1_000_000, "maa2c": 1_000_000, "matrpo": 500_000, "mappo": 1_500_000},
    **{"copo": 1_000_000, "coma": 3_000_000, "happo": 2_000_000, "hatrpo": 500_000},
    **{"vda2c": 500_000, "vdppo": 500_000},
}
OFF_POLICY_STEPS = {
    **{"vdn": 200_000, "qmix": 250_000, "facmac": 100_000},
    **{"dqn": 60_000, "r2d2": 200_000, "dgn": 60_000},
    **{"ddpg": 40_000, "td3": 60_000, "sac": 40_000},
    **{"maddpg": 250_000, "matd3": 100_000, "masac": 400_000, "maac": 100_000},
}
#: The second game of each off-policy learner, and its steps there.
SECOND_GAMES = {
    **dict.fromkeys(
        ("vdn", "qmix", "facmac", "maddpg", "matd3", "masac", "maac"), ("mpe/simple_speaker_listener", 100_000)
    ),
    **dict.fromkeys(("dqn", "r2d2", "dgn"), ("gymnasium/CartPole-v1", 150_000)),
    **dict.fromkeys(("ddpg", "sac"), ("gymnasium/Pendulum-v1", 20_000)),
    "td3": ("gymnasium/Pendulum-v1", 60_000),
}


def returns(run, *strategies, **teams):
    """Each team's, in the original game if it trained on a compiled port."""
    name = run.config["env"]["name"]
    where = {"env": f"pettingzoo/{name}", "episodes": 400} if name.startswith("mpe/") else {"env": name}
    found = sparring.evaluate(*strategies or [run], teams=teams, seed=1, **where)["lineups"][0]["returns"]
    return {team: estimate["mean"] for team, estimate in found.items()}


def score(run, *strategies):
    (mean,) = returns(run, *strategies).values()
    return mean


def alone(command):
    with trained(command) as run:
        return number(score(run)), cost(run)


def ten_times(command):
    """One run gives both scores, since no default of these learners depends on `stop`."""
    steps, scores = int(command.rpartition("stop.steps=")[2]), []
    try:
        with trained(command) as run:
            scores.append(number(score(run)))
            longer = sparring.resume(run.path, stop={"steps": 10 * steps}, quiet=True)
            return *scores, number(score(longer))
    except sparring.Error as error:
        print(command, error, flush=True)
        return *scores, *["failed"] * (2 - len(scores))


def with_lag(command):
    with trained(command) as run:
        columns = run.metrics
        lags = [value for name, value in zip(columns["metric"], columns["value"], strict=True) if name == "policy_lag"]
        return number(score(run)), number(statistics.mean(lags), 1), cost(run)


def three_seeds(command):
    return over_seeds(score, SEEDS, command)


def beside_random(command):
    with trained(command) as run:
        return number(score(run)), number(score(run, "random")), cost(run)


def each_team(command):
    with trained(command) as run:
        both = returns(run)
        pairs = (f"{number(both[team])} ({number(returns(run, **{team: 'random'})[team])})" for team in both)
        return *pairs, cost(run)


def imitate(command):
    _, demos = next(word for word in command.split() if "demos" in word).split("=")
    teacher, episodes = {"cartpole.npz": ("cartpole-ppo", 20), "spread.npz": ("spread-ppo stop.steps=1_000_000", 1000)}[
        demos
    ]
    with tempfile.TemporaryDirectory() as folder, trained(teacher) as taught:
        sparring.record(taught, file := Path(folder, demos), episodes=episodes)
        with trained(command.replace(demos, str(file))) as run:
            ours, best, least = score(run), score(taught), score(taught, "random")
            return str(episodes), *map(number, (ours, best, least)), f"{(ours - least) / (best - least):.0%}", cost(run)


TABLES = {
    "defaults": (
        alone,
        ("return", "seconds"),
        [f"{SPREAD} learner={name} stop.steps={n:_}" for name, n in STEPS.items()],
    ),
    "long": (
        ten_times,
        ("return", "after ten times the steps"),
        [
            *(f"{SPREAD} learner={name} seed=101 stop.steps={n:_}" for name, n in OFF_POLICY_STEPS.items()),
            f"{SPREAD} learner=qmix seed=102 stop.steps=200_000",
            *(f"env={game} learner={name} seed=101 stop.steps={n:_}" for name, (game, n) in SECOND_GAMES.items()),
        ],
    ),
    "lagging": (
        with_lag,
        ("return", "mean lag, in batches", "seconds"),
        [
            *(f"env=gymnasium/CartPole-v1 {LAGGING}{name} stop.steps=500_000" for name in ("impala", "appo")),
            *(
                f"{SPREAD} rollout.shards=2 {LAGGING}{name} learner.gamma=0.9 learner.gae_lambda=0.9 {rest}"
                for name, rest in (
                    ("impala", "learner.lr=1e-3 learner.minibatches=8 stop.steps=3_000_000"),
                    ("appo", "stop.steps=2_000_000"),
                )
            ),
        ],
    ),
    "recipes": (
        three_seeds,
        ("median return", "seeds", "most seconds"),
        ["spread-qmix", "spread-maddpg", "spread-mappo"],
    ),
    "cooperative": (
        beside_random,
        ("return", "random play", "seconds"),
        [
            *(
                f"env=mpe/simple_reference learner={name} stop.steps={steps:_}"
                for name, steps in (("mappo", 500_000), ("qmix", 100_000), ("maddpg", 100_000))
            ),
            "env=mpe/simple_speaker_listener learner=mappo stop.steps=500_000",
        ],
    ),
    "competitive": (
        each_team,
        ("adversaries (random in their place)", "the rest (random in their place)", "seconds"),
        [f"{game}-maddpg" for game in ("tag", "adversary", "push", "crypto")],
    ),
    "classic": (
        alone,
        ("return", "seconds"),
        [
            "env=gymnasium/CartPole-v1 learner=ppo stop.steps=150_000",
            *(f"env=gymnasium/Acrobot-v1 learner={name} stop.steps=150_000" for name in ("ppo", "dqn")),
            "pendulum-ppo",
            *(f"env=examples/chain.py:Chain learner.curiosity={weight} stop.steps=200_000" for weight in (0, 0.1)),
        ],
    ),
    "imitation": (
        imitate,
        ("episodes shown", "return", "demonstrator", "random play", "share of the gap", "seconds"),
        [
            f"{SPREAD} learner=gail learner.demos=spread.npz learner.gamma=0.9 stop.steps=3_000_000",
            f"{SPREAD} learner=bc learner.demos=spread.npz stop.steps=1_000_000",
            "env=gymnasium/CartPole-v1 learner=gail learner.demos=cartpole.npz stop.steps=200_000",
            "env=gymnasium/CartPole-v1 learner=bc learner.demos=cartpole.npz stop.steps=20_000",
        ],
    ),
}


if __name__ == "__main__":
    main("learners.md", TABLES)
