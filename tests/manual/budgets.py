"""Cutting every run and match in this process to a few batches. Run as a module, it is `sparring` with those cuts."""

from sparring.cli.main import main
from sparring.config.config import Config
from sparring.evaluation.matches import MatchOptions

#: A run gets the iterations that it asks for, up to this; and two if it names none.
MOST_ITERATIONS = 6
MOST_EPISODES, MOST_LENGTH = 10, 32


def cut():
    configure, read_play = Config.of, MatchOptions.parse.__func__

    def small_config(layer):
        # The settings are checked as the page has them, before any is replaced.
        config = configure(layer)
        stop, options = config.settings.stop.limits(), type(config.method.options).model_fields
        small = {"stop": stop | {"iterations": min(stop.get("iterations", 2), MOST_ITERATIONS)}}
        if budgets := {"response", "period"} & options.keys():
            small["method"] = layer["method"] | {key: {"steps": 1} for key in budgets}
        # A stored run, whose config has every setting, cannot change its batches.
        if (config.settings.rollout.length or 0) > MOST_LENGTH and "precision" not in layer:
            small["rollout"] = layer["rollout"] | {"length": MOST_LENGTH}
        return configure(layer | small)

    def small_play(cls, given, key):
        play = read_play(cls, given, key)
        return play.model_copy(update={"episodes": min(play.episodes, MOST_EPISODES)})

    Config.of, MatchOptions.parse = staticmethod(small_config), classmethod(small_play)


if __name__ == "__main__":
    cut()
    main()
