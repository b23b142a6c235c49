import collections
import shutil
import sys
from pathlib import Path

import numpy as np
import probes
import pyspiel
import pytest
from harness import train, values_of, weights_of

import sparring
from benchmarks import openspiel_judge

KUHN = pyspiel.load_game("kuhn_poker")
OBSERVATION = KUHN.new_initial_state().child(0).child(1).information_state_tensor(0)


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("leduc_poker", {"method": "psro"}),
        ("kuhn_poker(players=3)", {"method": "psro"}),
        ("goofspiel(num_cards=3,imp_info=True)", {"method": {"name": "psro", "symmetric": True}}),
        ("kuhn_poker", {"learner": "dqn", "model": {"normalize": True}}),
    ],
)
@pytest.mark.full_after(2)
def test_the_reported_nash_conv_is_openspiels_on_the_loaded_strategy(game, settings):
    run = train(env=f"openspiel/{game}", rollout={"envs": 32}, stop={"iterations": 3}, **settings)
    expected = openspiel_judge.nash_conv(pyspiel.load_game(game), sparring.load(run.path))
    assert run.summary["nash_conv"] == pytest.approx(expected, abs=1e-5)
    assert sparring.exploit(run.path)["nash_conv"] == pytest.approx(expected, abs=1e-5)


def test_players_draw_members_by_the_mixtures_weights(kuhn_run):
    strategy = sparring.load(kuhn_run.path)
    drawn = collections.Counter(strategy.player("player_0", seed=seed).member for seed in range(2000))
    weights = {member.player("player_0").member: weight for weight, member in strategy.mixture("player_0")}
    assert len(weights) > 1
    assert sum(weights.values()) == pytest.approx(1)
    assert {name: count / 2000 for name, count in drawn.items()} == pytest.approx(weights, abs=0.04)


def test_a_player_samples_its_probabilities_and_a_seed_repeats():
    strategy = train(env=probes.Dying, stop={"iterations": 1}).strategy()

    def actions(agent, seed):
        player = strategy.player(agent, seed=seed)
        return [player.act(probes.ONE) for _ in range(1000)]

    player = strategy.player("agent_0")
    assert np.mean(actions("agent_0", 1)) == pytest.approx(player.probabilities(probes.ONE)[1], abs=0.05)
    assert actions("agent_0", 1) == actions("agent_0", 1) != actions("agent_1", 1)
    assert player.act(probes.ONE, greedy=True) == player.probabilities(probes.ONE).argmax()
    assert [player.act(probes.ONE, legal=[0, 1]) for _ in range(20)] == [1] * 20
    team = strategy.team("agent", seed=1).act({"agent_0": probes.ONE, "agent_1": probes.ONE})
    assert team == {agent: actions(agent, 1)[0] for agent in team}


def test_snapshots_and_teams_by_name(kuhn_run):
    listed = sparring.list(kuhn_run.path)["snapshots"]
    assert len(listed) == 22
    assert sum(row["weight"] for row in listed) == pytest.approx(2)
    first = sparring.load(f"{kuhn_run.path}@player_0:0")
    assert first.player().probabilities(OBSERVATION).tolist() == [0.5, 0.5]
    assert sparring.load(f"{kuhn_run.path}@last#player_1").agents == ["player_1"]
    assert weights_of(sparring.load(kuhn_run.path / "last.safetensors")) == weights_of(kuhn_run.strategy())
    for name, hint in (("@bset", "best"), ("#player1", "player_1")):
        with pytest.raises(sparring.ConfigError, match=f"Did you mean '{hint}'"):
            sparring.load(f"{kuhn_run.path}{name}")


@pytest.mark.parametrize(
    ("observation", "legal", "message"),
    [
        ([0.0] * 3, None, r"should be a Box\(11,\), but has shape \(3,\)"),
        ([np.nan] * 11, None, "holds NaN"),
        (OBSERVATION, [0, 0], "allows nothing"),
        (OBSERVATION, [1], "has 1 entries"),
    ],
)
def test_a_bad_observation_or_mask_is_named(kuhn_run, observation, legal, message):
    with pytest.raises(sparring.EnvError, match=message):
        kuhn_run.strategy().player("player_0").act(observation, legal)


def test_a_strategy_for_other_spaces_is_refused_with_what_differs(kuhn_run):
    with pytest.raises(sparring.ConfigError, match=r"observes Box\(11,\).*observes Box\(30,\)"):
        sparring.exploit(kuhn_run.path, env="openspiel/leduc_poker")


def test_a_truncated_or_foreign_file_is_refused(kuhn_run):
    Path("cut.safetensors").write_bytes((kuhn_run.path / "last.safetensors").read_bytes()[:-10])
    Path("notes.txt").write_text("not a strategy")
    shutil.copy(kuhn_run.path / "population.safetensors", "other.safetensors")
    for name, message in (
        ("cut.safetensors", "is damaged"),
        ("notes.txt", "is not a"),
        ("other.safetensors", "holds a population"),
    ):
        with pytest.raises(sparring.ConfigError, match=message):
            sparring.load(name)


def test_code_that_a_run_names_is_imported_only_with_trust():
    Path("my_bot.py").write_text("open('imported', 'w').close()\ndef bot(observation, legal): return 1\n")
    teams = {"blue": {"learner": "none", "policy": "my_bot.py:bot"}}
    run = train(env=probes.Counting, teams=teams, stop={"iterations": 1})
    assert run.summary["returns"] == {"red": 10, "blue": -10}
    Path("imported").unlink()
    for name in [name for name in sys.modules if name.startswith("my_bot")]:
        del sys.modules[name]

    with pytest.raises(sparring.ConfigError, match="--trust"):
        sparring.load(f"{run.path}#blue")
    with pytest.raises(sparring.ConfigError, match="--trust"):
        sparring.load(run.path).player("blue")
    assert sparring.evaluate(run.path, env=probes.Counting, teams={"blue": "random"})["lineups"]
    assert sparring.load(run.path).player("red").act(probes.ONE) in (0, 1)
    assert sparring.load(f"{run.path}#red").player().act(probes.ONE) in (0, 1)
    assert sparring.list(run.path)["snapshots"]
    assert not Path("imported").exists()
    assert sparring.load(run.path, trust=True).player("blue").act(probes.ONE) == 1


@pytest.mark.parametrize("model", [{"normalize": True}, {"name": "gru", "hidden": [8]}], ids=str)
def test_a_team_starts_from_an_earlier_run_and_takes_its_model(model):
    earlier = train(env=probes.Masked, model=model, stop={"iterations": 1})
    settings = {"env": probes.Masked, "teams": {"agent": {"policy": str(earlier.path)}}, "stop": {"iterations": 1}}
    with sparring.start(settings, runtime="inline", quiet=True) as run:
        assert weights_of(run.strategy()) == weights_of(earlier.strategy())
        run.set("learner.lr", 0.01)
    assert weights_of(sparring.resume(run.path, quiet=True).strategy()) != weights_of(earlier.strategy())
    with pytest.raises(sparring.ConfigError, match=r"its model is .*, not .*'hidden': \[5\]"):
        train(settings, model={"hidden": [5]})


def test_each_team_has_a_learner_and_a_model_or_is_fixed_at_a_run():
    small = {"env": "pettingzoo/mpe/simple_tag", "rollout": {"envs": 2, "length": 8}, "stop": {"iterations": 2}}
    teams = {"adversary": {"model": "gru", "share": False}, "agent": {"learner": {"name": "dqn", "warmup": 0}}}
    first = train(small, teams=teams)
    hunters, prey = first.strategy().policies.values()
    assert [[network.model_choice.name for network in policy.networks] for policy in (hunters, prey)] == [
        ["gru"] * 3,
        ["mlp"],
    ]
    assert values_of(first, "q_loss", "agent")
    assert values_of(first, "policy_loss", "adversary")

    second = train(small, teams={"adversary": {"learner": "none", "policy": f"{first.path}#adversary"}})
    assert weights_of(second.strategy().side("adversary"))[1] == weights_of(first.strategy().side("adversary"))[1]


@pytest.mark.full
def test_bots_without_names_are_kept_apart():
    method = {"name": "psro", "initial": [lambda observation, legal: 0, lambda observation, legal: 1], "response": 1}
    run = train(env=probes.Counting, method=method, rollout={"envs": 2}, stop={"iterations": 1})
    assert run.payoffs()[0, :2, :2].tolist() == [[0, 10], [0, 10]]


def test_against_a_fixed_bot_the_score_is_the_return_and_an_edit_does_not_reach_the_run():
    Path("bot.py").write_text("def fold(observation, legal): return 0\n")
    settings = {"env": "openspiel/kuhn_poker", "teams": {"player_1": {"learner": "none", "policy": "bot.py:fold"}}}
    assert train(settings, score={"metric": "nash_conv"}, stop={"steps": 1}).summary["score"] > 0
    small = {"rollout": {"envs": 32, "batches": 1}, "stop": {"score": 0.9, "iterations": 200}}
    run = train(settings, **small, callback=lambda _: Path("bot.py").write_text("a typo"))
    assert (run.summary["stopped_by"], run.config["score"]["metric"]) == ("score", "return")

    Path("bot.py").write_text("def fold(observation, legal): return 0\n")
    again = {"env": "openspiel/kuhn_poker", "method": {"name": "psro", "initial": str(run.path), "response": 1}}
    with pytest.raises(sparring.ConfigError, match="trust=True"):
        train(again, stop={"iterations": 1})
    assert train(again, stop={"iterations": 1}, trust=True).summary["iterations"] == 1


def test_a_network_that_is_told_ids_cannot_be_split_among_its_agents():
    shared = train(env=probes.Roles, model={"agent_id": True}, stop={"iterations": 1})
    with pytest.raises(sparring.ConfigError, match="Keep `share` as it was"):
        train(env=probes.Roles, teams={"agent": {"policy": shared.path, "share": False}})
