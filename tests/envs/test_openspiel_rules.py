"""What Sparring infers about an OpenSpiel game: its partnerships and its sampled chance. Also users' games."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from harness import command, rollout_spec_of, seated, train

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.contract import Frame
from sparring.envs.suites.openspiel import names
from sparring.envs.trees.finder import TreeFinder
from sparring.population.results import results

GAMES = Path(__file__).with_name("spiel_games.py")
PARTNERS = {"team_0": ("player_0", "player_2"), "team_1": ("player_1", "player_3")}
TINY = {"rollout": {"envs": 16, "length": 4}, "stop": {"steps": 64}}


@pytest.mark.parametrize(
    "env",
    [
        *(f"openspiel/{name}" for name in ("bridge", "euchre", "spades", "tiny_bridge_4p", "misere(game=euchre())")),
        f"{GAMES}:make_euchre",
    ],
)
def test_partners_are_a_team(env):
    assert open_env(env, {}).source.spec.teams == PARTNERS


@pytest.mark.parametrize("name", ["skat", "dou_dizhu", "hearts", "kuhn_poker(players=4)"])
def test_players_without_a_fixed_partner_are_not(name):
    assert all(len(agents) == 1 for agents in open_env(f"openspiel/{name}", {}).source.spec.teams.values())


FOR_THREE_OR_MORE = [
    kind.short_name for kind in pyspiel.registered_games() if kind.min_num_players > 2 and kind.short_name in names()
]


@pytest.mark.full
@pytest.mark.parametrize("name", sorted({*FOR_THREE_OR_MORE, "python_team_dominoes"}))
def test_the_declared_partners_are_those_whose_returns_are_equal_in_play(name):
    spec, rng, returns = open_env(f"openspiel/{name}", {}).source.spec, random.Random(0), []
    # In random play, Skat's first player declares six deals in seven. Bridge's scoring takes a second.
    for _ in range(6 if name == "bridge" else 60):
        state = pyspiel.load_game(name).new_initial_state()
        while not state.is_terminal():
            state.apply_action(rng.choice(state.legal_actions()))
        returns.append(state.returns())
    columns = dict(zip(spec.agents, map(tuple, np.transpose(returns)), strict=True))
    equal = {frozenset(agent for agent in columns if columns[agent] == column) for column in columns.values()}
    assert equal == set(map(frozenset, spec.teams.values()))


@pytest.mark.parametrize("name", ["euchre", "spades"])
def test_the_side_that_scores_more_has_won_the_deal(name):
    rollout_spec = rollout_spec_of(f"openspiel/{name}", envs=16, length=120)
    _, episodes = seated(rollout_spec).collect({})
    summary = results(episodes, rollout_spec.source.spec, rollout_spec.teams)
    lead = episodes.returns[:, 0] - episodes.returns[:, 1]
    assert summary["wins"]["team_0"]["mean"] == (lead > 0).mean() > 0
    assert summary["wins"]["team_1"]["mean"] == (lead < 0).mean() > 0


def first_views(env, seeds, episodes=3, **options):
    """List each copy's first observations in each episode, when every player takes its last legal action."""
    source = open_env(env, options).source
    batch, frame = source.make(range(len(seeds)), None), Frame.allocate(source.spec, (len(seeds),))
    batch.reset(np.array(seeds, np.uint64), frame)
    views, fresh = [[] for _ in seeds], np.ones(len(seeds), bool)
    while min(map(len, views)) < episodes:
        for env_index in np.flatnonzero(fresh):
            views[env_index].append((frame.observation[0][env_index] * frame.acting[env_index, :, None]).tobytes())
        actions = frame.mask[0].cumsum(axis=-1).argmax(axis=-1)[..., None].astype(np.float32)
        frame.clear_events()
        batch.step([actions], frame)
        fresh = frame.ended
    return [copy_views[:episodes] for copy_views in views]


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("openspiel/negotiation", {}),
        ("openspiel/negotiation(rng_seed=7)", {}),
        ("openspiel/misere(game=negotiation())", {}),
        ("openspiel/hanabi", {"random_start_player": True}),
        pytest.param("openspiel/bridge_uncontested_bidding", {"num_redeals": 1}, marks=pytest.mark.full),
        *((f"{GAMES}:Draw", {"source": source}) for source in ("random", "numpy", "module", "parameter")),
    ],
)
def test_sampled_chance_derives_from_each_copys_seed(env, options):
    together = first_views(env, [1, 2, 3], **options)
    assert [first_views(env, [seed], **options)[0] for seed in (1, 2, 3)] == together
    assert len({view for views in together for view in views}) == 9
    assert TreeFinder(open_env(env, options).source).tree() is None


def test_a_seed_parameter_changes_the_deals():
    first, again, other = (first_views("openspiel/negotiation", [1], rng_seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_seed_that_fixes_the_rules_is_left_alone():
    assert TreeFinder(open_env("openspiel/deep_sea", {"seed": 3}).source).tree() is not None


def test_seeding_a_python_game_restores_the_scripts_generator():
    source = open_env(f"{GAMES}:Draw", {"source": "module"}).source
    batch, before = source.make(range(1), None), random.getstate()
    batch.reset(np.ones(1, np.uint64), Frame.allocate(source.spec, (1,)))
    assert random.getstate() == before


def names_the_card(observation, legal):
    return int(observation[0])


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("maker", ["Guess", "make_guess"])
def test_the_users_game_takes_its_parameters_and_shows_its_tensors(maker, compiled):
    env = {"name": f"{GAMES}:{maker}", "prize": 2, "compile": compiled}
    (played,) = sparring.evaluate(names_the_card, env=env, episodes=40, seed=0)["lineups"]
    assert played["returns"]["player_0"]["mean"] == 2
    assert sparring.exploit("random", env=env)["nash_conv"] == pytest.approx(1)


def test_a_misspelt_parameter_of_the_users_game_is_named():
    with pytest.raises(sparring.ConfigError, match=r"prise.*prize"):
        open_env(f"{GAMES}:Guess", {"prise": 2})


@pytest.mark.parametrize("compiled", [True, False])
def test_a_deal_that_is_over_before_anyone_moves_counts(compiled):
    env = {"name": f"{GAMES}:Guess", "jokers": 1, "compile": compiled}
    (played,) = sparring.evaluate(names_the_card, env=env, episodes=600, seed=0)["lineups"]
    assert played["returns"]["player_0"]["mean"] == pytest.approx(2 / 3 - 3 / 3, abs=0.25)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_game_in_which_nobody_ever_moves_trains(compiled):
    summary = train(env={"name": "openspiel/markov_soccer(horizon=1)", "compile": compiled}, **TINY).summary
    assert (summary["episodes"], summary["nash_conv"]) == (64, 0)


@pytest.mark.full
def test_a_game_without_strings_can_be_watched():
    done = command("watch", "random", f"env={GAMES}:Guess", "env.jokers=1", "--episodes", 6, "seed=0")
    assert done.returncode == 0, done.stderr
    assert "moves so far" in done.stdout


SCRIPT = """
if __name__ == "__main__":
    import ctypes

    import sparring

    creator = {creator}
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(creator))  # or OpenSpiel crashes as it frees a function at exit
    pyspiel.register_game(GUESS, creator)
    env, shape = {{"name": {name}, "compile": False, "prize": 2}}, {{"envs": 16, "length": 4}}
    run = sparring.train(env=env, rollout=shape, stop={{"steps": 640}}, runtime="process", out="run", seed=0)
    print(sparring.exploit("run", trust=True, **{again})["nash_conv"], run.summary["returns"]["player_0"])
"""


def run_script(creator="Guess", name="'openspiel/guess'", again="{}"):
    Path("script.py").write_text(GAMES.read_text() + SCRIPT.format(creator=creator, name=name, again=again))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return map(float, done.stdout.split())


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "prize"),
    [
        ({}, 2),
        ({"creator": "lambda params: GuessWithArguments(params, 6)"}, 8),
        ({"name": "Guess", "again": "{'env': Guess}"}, 2),
    ],
)
def test_a_scripts_game_reaches_the_workers(script, prize):
    nash_conv, mean_return = run_script(**script)
    assert nash_conv < 0.05 * prize
    assert 0.6 * prize < mean_return <= prize


@pytest.mark.full
def test_a_run_on_a_registered_game_opens_in_another_process_if_it_is_trusted():
    run_script()
    assert "--trust" in command("exploit", "run").stderr
    assert json.loads(command("exploit", "run", "--trust", "--json").stdout)["exact"]
    assert json.loads(command("resume", "run", "stop.steps=704", "--json").stdout)["steps"] == 704
