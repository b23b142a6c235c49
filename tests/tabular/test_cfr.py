"""The method cfr."""

import numpy as np
import pyspiel
import pytest
from harness import EXAMPLES, train, values_of
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import exploitability

import sparring
from sparring.envs.trees import build

KUHN, LEDUC = "openspiel/kuhn_poker", "openspiel/leduc_poker"


def openspiels_nash_conv(name, strategy):
    game = pyspiel.load_game(name)
    table = spiel_policy.TabularPolicy(game)
    players = [strategy.player(agent) for agent in strategy.agents]
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        observation = np.array(state.information_state_tensor())
        row[:] = players[state.current_player()].probabilities(observation, state.legal_actions_mask())
    return exploitability.nash_conv(game, table)


def test_the_default_solves_leduc():
    run = train(env=LEDUC, method="cfr")
    assert run.summary["nash_conv"] < 1e-4
    assert run.summary["returns"]["player_0"] == pytest.approx(-0.085606424078, abs=1e-4)
    assert openspiels_nash_conv("leduc_poker", run.strategy()) == pytest.approx(run.summary["nash_conv"], abs=1e-9)
    assert (run.config["learner"], run.config["model"]["name"]) == ({"name": "cfr"}, "table")
    assert run.summary["steps"] == 2000 * 2 * 9457


@pytest.mark.parametrize(("variant", "bound"), [("cfr+", 6e-4), ("dcfr", 4e-4), ("pcfr+", 2e-3)])
def test_each_variant_converges_on_leduc(variant, bound):
    run = train(env=LEDUC, method={"name": "cfr", "variant": variant}, stop={"iterations": 1000})
    assert run.summary["iterations"] == 1000
    assert run.summary["nash_conv"] < bound


@pytest.mark.parametrize("sides", [3, pytest.param(6, marks=pytest.mark.full)])
def test_openspiel_agrees_on_the_dice_example(sides):
    run = train(env={"name": f"{EXAMPLES}/dice.py:Dice", "sides": sides}, method="cfr", stop={"score": 1e-3})
    strategy, game = run.strategy(), pyspiel.load_game(f"liars_dice(dice_sides={sides})")
    table = spiel_policy.TabularPolicy(game)
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        observation = {"observation": state.information_state_tensor(), "action_mask": state.legal_actions_mask()}
        row[:] = strategy.player(f"player_{state.current_player()}").probabilities(observation)
    assert exploitability.nash_conv(game, table) == pytest.approx(run.summary["nash_conv"], abs=1e-6)
    assert run.summary["stopped_by"] == "score"


def test_simultaneous_moves_are_solved():
    summary = train(env="openspiel/goofspiel(num_cards=3,imp_info=True)", method="cfr").summary
    assert summary["nash_conv"] < 1e-4


@pytest.mark.parametrize("variant", ["dcfr", "mccfr"])
def test_a_resumed_run_is_the_same_run(variant):
    settings = {"env": KUHN, "method": {"name": "cfr", "variant": variant}}
    whole, half = (train(settings, stop={"iterations": count}) for count in (200, 77))
    resumed = sparring.resume(half.path, stop={"iterations": 200}, quiet=True)
    assert resumed.summary["nash_conv"] == whole.summary["nash_conv"] != values_of(resumed, "nash_conv")[0]


@pytest.mark.parametrize(
    ("sampling", "iterations"), [("external", 5000), pytest.param("outcome", 20_000, marks=pytest.mark.full)]
)
@pytest.mark.parametrize("env", [KUHN, pytest.param(f"{EXAMPLES}/kuhn_pettingzoo.py:Kuhn", marks=pytest.mark.full)])
def test_mccfr_samples_a_game_whose_tree_does_not_fit(sampling, iterations, env, monkeypatch):
    if env != KUHN and sampling == "outcome":
        iterations //= 2
    with monkeypatch.context() as patch:
        patch.setattr(build, "nodes_in_memory", lambda players: 10)
        with pytest.raises(sparring.ConfigError, match=r"more than 10 nodes.*give method.variant=mccfr"):
            train(env=env, method="cfr")
        run = train(
            env=env, method={"name": "cfr", "variant": "mccfr", "sampling": sampling}, stop={"iterations": iterations}
        )
    assert "nash_conv" not in run.summary
    assert sparring.exploit(run, env=env)["nash_conv"] < 0.08


def test_a_table_from_mccfr_plays_where_it_has_never_been_only_if_told_to(monkeypatch):
    monkeypatch.setattr(build, "nodes_in_memory", lambda players: 10)
    method, stop = {"name": "cfr", "variant": "mccfr"}, {"iterations": 2}
    with pytest.raises(sparring.EnvError, match=r"no row for the observation.*method.unvisited"):
        sparring.evaluate(train(env=LEDUC, method=method, stop=stop))
    assert sparring.evaluate(train(env=LEDUC, method=method | {"unvisited": "uniform"}, stop=stop))["lineups"]


def test_against_a_fixed_team_it_finds_the_best_response():
    run = train(env=KUHN, method="cfr", teams={"player_1": {"learner": "none", "policy": "random"}})
    assert run.summary["score"] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (KUHN, None),
        (f"{EXAMPLES}/kuhn_pettingzoo.py:Kuhn", None),
        ("openspiel/kuhn_poker(players=3)", "There are 3 players"),
        ("openspiel/matrix_pd", "not known to have a constant sum"),
        (f"{EXAMPLES}/duos.py:Duos", "Partners each minimise their own regret"),
    ],
)
def test_it_says_what_is_not_guaranteed(env, said, capsys):
    train(env=env, method="cfr", stop={"iterations": 1}, quiet=False)
    printed = capsys.readouterr().err
    assert ("not guaranteed to reach a Nash equilibrium" in printed) == bool(said)
    assert (said or "") in printed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "cfr", "learner": "ppo"}, "method 'cfr' computes tables, and takes no learner"),
        ({"method": "cfr", "model": "mlp"}, "Give model=table"),
        ({"learner": "cfr"}, "Give method=cfr instead"),
        ({"learner": "exact", "method": "league"}, "Methods that do: fsp, jpsro, p2sro, psro"),
        ({"method": "psro", "learner": "exact", "stop": {"episodes": 100}}, "plays no episodes"),
        ({"model": {"name": "table", "normalize": True}}, "does not apply to a table"),
        ({"method": "cfr", "env": "mpe/simple_tag"}, "needs the game's whole tree"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message, tmp_path):
    with pytest.raises(sparring.ConfigError, match=message):
        train({"env": KUHN} | settings)
    assert not list(tmp_path.iterdir())
