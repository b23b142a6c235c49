"""The learner `alphazero`, its targets and symmetries, and search as a response to fixed opponents."""

import numpy as np
import pytest
import search_games as games
from devices import stand_in  # noqa: F401
from harness import EXAMPLES, train, weights_of

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.teams import divide
from sparring.experience.env_runner import EnvRunner, RolloutSpec
from sparring.policies.bot_policy import BotPolicy
from sparring.policies.lineups import Lineups
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.search_policy import SearchPolicy
from sparring.references import Reference

SMALL = {
    "learner": {"name": "alphazero", "simulations": 6, "batch_size": 32, "lr": 0.01},
    "model": {"hidden": [32]},
    "rollout": {"envs": 16, "length": 6, "shards": 2},
}
RACE = {"name": games.Race, "goal": 10}


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    return train(SMALL, env=RACE, stop={"iterations": 25}, out=tmp_path_factory.mktemp("race"))


def test_one_network_learns_the_moves_and_the_values_of_both_sides(race):
    assert race.config["method"] == {"name": "joint", "symmetric": True}
    for agent in ("player_0", "player_1"):
        player = race.strategy().player(agent)
        assert [player.act(np.eye(11)[count], greedy=True) for count in (2, 3, 5, 6, 8)] == [1, 0, 1, 0, 1]
        assert [round(player.value(np.eye(11)[count])) for count in (4, 5, 6, 7, 8)] == [-1, 1, 1, -1, 1]


def test_sides_that_see_alike_but_differ_get_a_network_each():
    with sparring.start(SMALL, env="openspiel/pig(winscore=6)", runtime="inline", quiet=True) as run:
        assert run.config["method"]["symmetric"] is False


@pytest.mark.parametrize(("view", "is_symmetric"), [("own side", True), ("with the turn", True), ("fixed", False)])
def test_one_network_needs_evidence_that_it_can_tell_whose_value_it_gives(view, is_symmetric):
    env = {"name": games.Heaps, "view": view, "compile": False}
    with sparring.start(SMALL, env=env, runtime="inline", quiet=True) as run:
        assert run.config["method"]["symmetric"] is is_symmetric


def test_a_board_gets_a_residual_network_and_its_symmetries():
    with sparring.start(env="openspiel/connect_four", learner="alphazero", runtime="inline", quiet=True) as run:
        assert (run.config["model"]["name"], run.config["model"]["grid"]) == ("resnet", [3, 6, 7])
        assert run.config["method"]["symmetric"]


@pytest.mark.full
def test_a_resume_is_exact_and_a_second_worker_changes_nothing():
    settings = SMALL | {"env": "openspiel/tic_tac_toe"}
    half, whole = (train(settings, stop={"iterations": count}) for count in (2, 4))
    assert weights_of(half.strategy()) != weights_of(whole.strategy())
    resumed = sparring.resume(half.path, stop={"iterations": 4}, quiet=True)
    assert weights_of(resumed.strategy()) == weights_of(whole.strategy())
    shared = train(settings, stop={"iterations": 4}, runtime={"name": "process", "workers": 2})
    assert weights_of(shared.strategy()) == weights_of(whole.strategy())


@pytest.mark.parametrize(
    "method",
    [
        {"name": "self_play", "period": {"steps": 480}},
        {"name": "league", "period": {"steps": 480}, "initial": ["random", "random+search=4"]},
        {"name": "psro", "response": {"steps": 480}},
        {"name": "pbt", "period": {"steps": 480}, "size": 2, "mutate": {"lr": [0.01, 0.02]}},
    ],
    ids=lambda method: method["name"],
)
@pytest.mark.full_after(1)
def test_it_learns_under_each_population_method(method):
    run = train(SMALL, env=RACE, method=method, stop={"iterations": 3})
    (played,) = sparring.evaluate(run, teams={"player_1": "random"}, env=RACE, episodes=200)["lineups"]
    assert played["returns"]["player_0"]["mean"] > 0.4


def test_it_learns_alike_on_a_device(stand_in):  # noqa: F811
    on_cpu = train(SMALL, env="openspiel/tic_tac_toe", stop={"iterations": 1})
    on_device = train(SMALL, env="openspiel/tic_tac_toe", stop={"iterations": 1}, device="cuda")
    weights = [run.strategy().policies["player_0"].networks[0].weights for run in (on_cpu, on_device)]
    np.testing.assert_allclose(*weights, atol=2e-3)


def test_a_python_game_with_three_players_trains():
    env = {"name": games.Race, "goal": 5, "players": 3, "compile": False}
    player = train(SMALL, env=env, stop={"iterations": 8}).strategy().player("player_0")
    assert player.act(np.eye(6)[3], greedy=True) == 1
    assert player.value(np.eye(6)[3]) == pytest.approx(1, abs=0.25)


def first_action(observation, legal):
    return 0


def second_action(observation, legal):
    return 1


def test_against_a_fixed_opponent_it_learns_the_best_response_and_not_minimax():
    seen, teams = np.eye(2)[0], {"player_1": {"learner": "none", "policy": first_action}}
    assert (
        train(SMALL, env=games.Trap, stop={"iterations": 6}).strategy().player("player_0").act(seen, greedy=True) == 0
    )
    response = train(SMALL, env=games.Trap, teams=teams, stop={"iterations": 6}).strategy()
    assert response.player("player_0").act(seen, greedy=True) == 1


def returns_of_a_response(env, side, mixture):
    source = open_env(env, {}).source
    teams = divide(source.spec, {})
    seats = teams[0].seats
    policies = {"0": BotPolicy(seats, Reference.of(first_action)), "1": BotPolicy(seats, Reference.of(second_action))}
    policies["response"] = SearchPolicy.of(NetworkPolicy.uniform(seats), 100)
    lineups = Lineups.independent([mixture, mixture]).with_team(side, {"response": 1})
    played = EnvRunner(RolloutSpec(source, teams, 40, 4), range(40), 0).evaluate(
        policies, lineups, 40, 0, bool, drawn=True
    )
    return set(played.returns[:, side].astype(float).round(3))


def test_a_response_knows_the_mixture_and_what_the_moves_reveal_but_not_the_member():
    assert returns_of_a_response(games.Trap, 0, {"0": 0.1, "1": 0.9}) == {0.1}
    assert returns_of_a_response(games.Trap, 0, {"0": 0.9, "1": 0.1}) == {1, -1}
    assert returns_of_a_response(games.Matching, 1, {"0": 0.7, "1": 0.3}) == {1}


def test_exploit_with_search_finds_what_a_short_training_does_not():
    settings = {"env": RACE, "stop": {"steps": 64}, "rollout": {"envs": 4, "length": 8}, "runtime": "inline"}
    exact = sparring.exploit("random", env=RACE)["nash_conv"]
    result = sparring.exploit("random", search=100, episodes=60, quiet=True, **settings)
    assert not result["exact"]
    assert result["interval"][0] < exact < result["nash_conv"] + 0.4


class Mirrored(games.Race):
    symmetries = ((lambda seen: seen, lambda actions: actions[::-1]),)


class Unreadable(games.Race):
    symmetries = ((np.zeros(8), [0, 1]),)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("openspiel/kuhn_poker", "searches the true state, but env .* hides something.*mmd"),
        ("mpe/simple_spread", "cannot be searched"),
        (games.DrawnEarly, "declares perfect_information, but"),
        (Mirrored, r"symmetries\[0\] .* is not a symmetry"),
        (Unreadable, r"observation of symmetries\[0\] should only move its 8 numbers"),
    ],
)
def test_a_game_that_it_cannot_learn_is_refused_before_anything_is_written(env, message, tmp_path):
    with pytest.raises(sparring.ConfigError, match=message):
        train(SMALL, env=env)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("env", ["openspiel/tic_tac_toe", "openspiel/othello", f"{EXAMPLES}/othello.py:Othello"])
@pytest.mark.full_after(1)
def test_the_symmetries_of_square_boards_hold_in_play(env):
    with sparring.start(SMALL, env=env, runtime="inline", quiet=True) as run:
        assert len(set(run._driver.experiment.source.spec.symmetries)) == 7
        assert run.config["method"]["symmetric"]


def test_symmetries_teach_it_the_images_of_what_it_has_played():
    def asymmetry(augment):
        learner = SMALL["learner"] | {"augment": augment, "replay_ratio": 64}
        player = (
            train(SMALL, env="openspiel/tic_tac_toe", learner=learner, stop={"iterations": 2})
            .strategy()
            .player("player_1")
        )
        boards = [np.concatenate([1 - np.eye(9)[cell], np.zeros(9), np.eye(9)[cell]]) for cell in (0, 2, 6, 8)]
        return np.ptp([player.value(board) for board in boards])

    assert asymmetry(True) < asymmetry(False)
