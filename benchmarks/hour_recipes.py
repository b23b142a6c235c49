"""A recipe that takes up to an hour on two cores, beside random play and a scripted driver, with 95% intervals.

    .suites/SUITE/bin/python -m benchmarks.hour_recipes SUITE [SETTING ...]

The settings go to `sparring train`, or --run names a run that is already trained. `make test-suites` installs a suite.
"""

import argparse

import sparring
from benchmarks import controllers
from benchmarks.scores import trained_or_opened
from sparring.config import layers
from sparring.envs.catalog import natural_metric

#: Each suite's recipe, the episodes that it is judged on, and its scripted driver.
SUITES = {
    "atari": ("atari-ppo", 64, None),
    "dexhands": ("dexhands-mappo", 32, None),
    "metadrive": ("metadrive-copo", 8, controllers.metadrive_driver),
    "smarts": ("smarts-ppo", 32, controllers.smarts_driver),
}


def judge(label, strategy, env, episodes):
    """The first team's score. Any other team plays at random."""
    metric, (team, *rivals) = natural_metric(env["name"]), sparring.check(env)["teams"]
    teams = {team: strategy, **dict.fromkeys(rivals, "random")}
    (played,) = sparring.evaluate(teams=teams, env=env, episodes=episodes, seed=1)["lineups"]
    returns = played["returns"][team]
    score = returns if metric == "return" else played["info"][team][metric]
    print(f"{label}: {metric} {score['mean']:.3f} ({score['low']:.3f} to {score['high']:.3f})", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--run")
    parser.add_argument("--episodes", type=int)
    asked = parser.parse_intermixed_args()
    recipe, episodes, driver = SUITES[asked.suite]
    env = layers.merge(layers.from_experiment(recipe), layers.from_arguments(asked.settings))["env"]
    episodes = asked.episodes or episodes
    with trained_or_opened(" ".join([recipe, *asked.settings]), asked.run) as run:
        judge(f"{recipe}, {run.summary['steps']:,} steps in {run.summary['seconds']:.0f} s", run, env, episodes)
    judge("random play", "random", env, episodes)
    if driver:
        judge("scripted", driver, env, episodes)


if __name__ == "__main__":
    main()
