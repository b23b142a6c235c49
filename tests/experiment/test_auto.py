"""`method=auto` goes by a game's properties, records its choice, and leaves a run that every command accepts."""

import numpy as np
import onnxruntime
import probes
import pytest
import search_games
from harness import EXAMPLES, weights_of

import sparring

KUHN, DUOS = f"{EXAMPLES}/kuhn_rules.py:Kuhn", f"{EXAMPLES}/duos.py:Duos"


def auto(env, **settings):
    return sparring.train(env=env, **{"runtime": "inline", "quiet": True, **settings})


def picked(env, **settings):
    with sparring.start(env=env, runtime="inline", quiet=True, **settings) as run:
        return run.config["method"]["name"], run.config["learner"]["name"]


@pytest.mark.parametrize(
    ("env", "method", "learner"),
    [
        (KUHN, "cfr", "cfr"),
        (probes.BiasedRps, "cfr", "cfr"),
        ({"name": search_games.Race, "goal": 40}, "joint", "alphazero"),
        ({"name": search_games.Bluff, "padding": 30}, "joint", "mmd"),
        ({"name": search_games.Race, "players": 3}, "joint", "mmd"),
        ("openspiel/matrix_pd", "joint", "mmd"),
        (DUOS, "league", "mappo"),
        ("openspiel/tiny_hanabi", "joint", "mappo"),
        ("mpe/simple_spread", "joint", "mappo"),
        ("gymnasium/Pendulum-v1", "joint", "ppo"),
        ("slimevolley/match", "league", "ppo"),
    ],
    ids=[
        "small and hidden", "simultaneous", "large and open", "large and hidden", "three players", "general sum",
        "two against two", "cooperative turns", "cooperative", "one agent", "real time",
    ],
)  # fmt: skip
def test_the_choice_follows_the_game(env, method, learner):
    assert picked(env) == (method, learner)


def test_a_search_needs_time():
    game = {"name": search_games.Race, "goal": 40}
    assert [picked(game, stop={"seconds": seconds})[1] for seconds in (120, 1800)] == ["mmd", "alphazero"]


@pytest.mark.parametrize(("rounds", "method", "learner"), [(40, "joint", "mmd"), (400, "league", "ppo")])
def test_simultaneous_moves_without_a_tree_get_mmd_if_episodes_are_short(rounds, method, learner):
    class Repeated(probes.BiasedRps):
        length = rounds

    assert picked(Repeated) == (method, learner)


def test_a_dict_observation_gets_the_compiled_mlp():
    class NoImage(probes.Rich):
        def __init__(self):
            super().__init__()
            del self.space.spaces["image"]

    with sparring.start(env=NoImage, runtime="inline", quiet=True) as run:
        assert run.config["model"]["per_key"] is False


def test_teams_that_the_settings_name_still_learn():
    assert picked(KUHN, teams={"a": {"agents": ["player_0"]}, "b": {"agents": ["player_1"]}}) == ("cfr", "cfr")


def test_random_play_that_is_never_paid_shows_no_constant_sum():
    class Unpaid(search_games.OpenRace):
        def returns(self):
            return [0, 0]

    assert picked({"name": Unpaid, "goal": 40}) == ("joint", "mmd")


def test_a_team_can_start_from_a_solved_game():
    solved = auto(KUHN, stop={"iterations": 300})
    teams = {agent: {"policy": solved.path} for agent in ("player_0", "player_1")}
    run = auto(KUHN, method="auto", teams=teams, learner={"lr": 1e-9}, stop={"iterations": 1}, trust=True)
    assert run.config["learner"]["name"] == "mmd"
    assert run.summary["nash_conv"] < 0.1


def test_a_budget_too_small_for_cfr_gets_a_learner_that_plays():
    assert picked(KUHN, stop={"steps": 100}) == ("joint", "mmd")


@pytest.mark.parametrize(
    ("env", "gamma"), [("mpe/simple_spread", 0.9), ("gymnasium/CartPole-v1", 0.99), (probes.Cue, 0.99)]
)
def test_the_discount_is_lower_only_with_dense_rewards_and_short_episodes_of_one_length(env, gamma):
    with sparring.start(env=env, runtime="inline", quiet=True) as run:
        assert run.config["learner"]["gamma"] == gamma


def test_the_network_grows_with_the_budget():
    def widths(steps):
        with sparring.start(env="mpe/simple_spread", stop={"steps": steps}, runtime="inline", quiet=True) as run:
            return run.config["model"]["hidden"]

    assert widths(10_000) < widths(10**9)


@pytest.mark.parametrize(
    "given",
    [
        {"learner.lr": 0.01},
        {"model.hidden": [8]},
        {"rollout.envs": 4},
        {"method.symmetric": True},
        {"teams.player_0.learner.lr": 0.01},
        {"teams.player_0.model.hidden": [8]},
        {"teams.player_0.policy": "random"},
    ],
    ids=lambda given: next(iter(given)),
)
def test_a_setting_of_any_part_keeps_joint_and_ppo(given):
    assert picked(KUHN, **given) == ("joint", "ppo")


def test_it_says_in_three_lines_what_it_picked_and_why(capsys):
    auto(KUHN, stop={"iterations": 1}, quiet=False)
    game, choice, why = capsys.readouterr().err.splitlines()[1:4]
    assert "constant sum" in game
    assert "method=cfr" in choice
    assert "equilibrium" in why


def test_the_recorded_config_repeats_the_run():
    first = auto("gymnasium/CartPole-v1", stop={"steps": 2000})
    again = sparring.train(first.path / "config.yaml", quiet=True)
    assert again.config == first.config
    assert weights_of(again.strategy()) == weights_of(first.strategy())


def test_an_option_that_the_choice_lacks_is_refused_with_the_way_out():
    with pytest.raises(sparring.ConfigError, match=r"(?s)learner\.lr.*method=cfr.*method=joint"):
        auto(KUHN, method="auto", learner={"lr": 0.1})
    with sparring.start(env=KUHN, runtime="inline", quiet=True) as run:
        with pytest.raises(sparring.ConfigError, match="method=joint"):
            run.set("learner.lr", 0.1)
        assert run.config["method"]["name"] == "cfr"
    with pytest.raises(sparring.ConfigError, match="method=joint"):
        sparring.resume(run.path, learner={"lr": 0.1}, quiet=True)


def test_an_option_that_the_choice_has_is_kept():
    assert (
        auto(KUHN, method={"name": "auto", "variant": "cfr+"}, stop={"iterations": 1}).config["method"]["variant"]
        == "cfr+"
    )


@pytest.mark.parametrize(("unit", "limit"), [("steps", 5000), ("episodes", 3000), ("iterations", 7), ("score", 0.01)])
def test_every_unit_of_stop_ends_cfr(unit, limit):
    summary = auto(KUHN, stop={unit: limit}).summary
    assert summary["stopped_by"] == unit
    # Each player's update visits the 30 endings of Kuhn poker.
    assert summary["episodes"] == 60 * summary["iterations"] < summary["steps"]
    assert summary[unit] <= limit if unit == "score" else limit <= summary[unit] < 1.05 * limit


def test_a_solved_game_is_evaluated_played_and_exported():
    run = auto(KUHN, stop={"iterations": 300}, eval={"against": "random", "episodes": 200})
    assert run.summary["nash_conv"] < 0.01
    assert "eval_return" in run.metrics["metric"]
    # The second player, with a king, after a bet.
    seen = np.float32([0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 0])
    assert sparring.load(run.path, trust=True).player("player_1").act(seen) == 1
    sparring.export(run.path, "kuhn.onnx", agent="player_1", trust=True)
    assert "observation" in [given.name for given in onnxruntime.InferenceSession("kuhn.onnx").get_inputs()]
