"""What each suite's recipe scores: .suites/SUITE/bin/python -m benchmarks.suites suites:WORD[,WORD...]

The rows that hold one of the words are rewritten in docs/environments.md. `make test-suites` installs the suites.
"""

import sparring
from benchmarks.scores import cost, main, number, trained
from sparring.envs.catalog import natural_metric

#: Each command, and the episodes that it is judged on.
RECIPES = {
    "smax-mappo env=smax/2s3z": 512,
    "smax-mappo env=smax/3s5z stop.steps=2e6 learner.lr.steps=2e6 learner.entropy.steps=2e6": 512,
    "smax-qmix": 512,
    "football-mappo": 50,
    "lbf-mappo": 400,
    "rware-mappo": 32,
    "vmas-mappo": 400,
    "mamujoco-mappo": 16,
    "magent-ppo": 6,
    "gobigger-ppo": 4,
}


def beside_random(command):
    """Where there are several teams, the first one's figure against random play by the rest."""
    with trained(command) as run:
        metric, (first, *others) = natural_metric(run.config["env"]["name"]), run.config["teams"]

        def score(strategy):
            teams = {first: strategy, **dict.fromkeys(others, "random")}
            env = run.config["env"]
            (played,) = sparring.evaluate(teams=teams, env=env, episodes=RECIPES[command], seed=1)["lineups"]
            return number((played["returns"][first] if metric == "return" else played["info"][first][metric])["mean"])

        name = f"`{run.config['env']['name']}`"
        return name, f"`{metric}`", score(run), score("random"), f"{run.summary['steps']:,}", cost(run)


TABLES = {"suites": (beside_random, ("environment", "metric", "trained", "random play", "steps", "seconds"), RECIPES)}

if __name__ == "__main__":
    main("environments.md", TABLES)
