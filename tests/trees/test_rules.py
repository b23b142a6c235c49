"""Games that are given by their rules, in Python or compiled."""

import copy
import random

import numpy as np
import pyspiel
import pytest
from harness import EXAMPLES, train, tree_of
from random_games import Compiled, Rules

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.contract import Frame
from sparring.envs.trees import build, streamed
from sparring.envs.trees.verify import verify
from sparring.references import Reference

Kuhn = Reference.of(f"{EXAMPLES}/kuhn_rules.py:Kuhn").load()
KUHNS = ["openspiel/kuhn_poker", *(f"{EXAMPLES}/kuhn_{way}.py:Kuhn" for way in ("rules", "pettingzoo", "compiled"))]


@pytest.mark.parametrize("env", KUHNS)
@pytest.mark.full_after(2)
def test_kuhn_poker_has_its_known_values_in_every_way(env):
    assert sparring.exploit("random", env=env)["nash_conv"] == pytest.approx(11 / 12)
    summary = train(env=env, method={"name": "cfr", "variant": "pcfr+"}, stop={"iterations": 500}).summary
    assert summary["returns"]["player_0"] == pytest.approx(-1 / 18, abs=1e-6)


def changed(**methods):
    return type("Changed", (Kuhn,), methods)


def after_a_bet(wrong, right):
    return lambda self, *arguments: wrong if self.moves == [1] else right(self, *arguments)


def shallow_clone(self):
    (clone := type(self)()).cards = self.cards
    clone.moves = list(self.moves)
    return clone


def refuse_a_call(self, action):
    if self.moves == [1] and action == 1:
        raise ValueError("no chips")
    Kuhn.apply_action(self, action)


BET = r"after the moves \[\d, \d, 1\], "


class SharedDict(Kuhn):
    def __init__(self):
        super().__init__()
        self.counts = {"moves": 0}

    def clone(self):
        clone = copy.deepcopy(self)
        clone.counts = self.counts
        return clone

    def apply_action(self, action):
        self.counts["moves"] += 1
        super().apply_action(action)


BROKEN = {
    "an action out of range": (
        changed(legal_actions=after_a_bet([0, 2], Kuhn.legal_actions)),
        BET + r"legal_actions\(\) listed 2",
    ),
    "no action": (
        changed(legal_actions=after_a_bet([], Kuhn.legal_actions)),
        BET + r"legal_actions\(\) listed no action",
    ),
    "a listed action that fails": (
        changed(apply_action=refuse_a_call),
        BET + r"apply_action\(\) of 1, which legal_actions\(\) listed, raised ValueError: no chips",
    ),
    "probabilities": (
        changed(chance_outcomes=lambda self: [(card, 1 / 3) for card in range(3) if card not in self.cards]),
        r"after the moves \[\d\], chance_outcomes\(\) .* sum to 0.666667",
    ),
    "a shared clone": (
        changed(clone=shallow_clone),
        r"before the first move, clone\(\) .* shares data with the original",
    ),
    "a shared dict": (SharedDict, r"clone\(\) .* shares data with the original"),
    "a team with a third player": (changed(teams=[[0, 2], [1]]), "teams is .* each of the players 0 to 1 once"),
    "a clone that forgets": (changed(clone=lambda self: type(self)()), r"after the moves \[\d\], clone\(\) .* differs"),
    "no end": (
        changed(is_terminal=lambda self: False, observation=lambda self, player: [0]),
        r"after 100,000 moves that begin \d, \d, .* is_terminal\(\) is still false",
    ),
    "a third player": (
        changed(current_player=after_a_bet(2, Kuhn.current_player)),
        BET + r"current_player\(\) returned 2",
    ),
    "another shape": (
        changed(observation=after_a_bet([0], Kuhn.observation)),
        BET + r"observation\(\) .* shape \(11,\)",
    ),
    "one return": (changed(returns=lambda self: 1), r"returns\(\) returned 1, but should return 2 finite numbers"),
    "no num_actions": (changed(num_actions=None), "the attribute num_actions"),
    "no returns": (changed(returns=None), r"the method returns\(\)"),
}


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize("method", ["joint", "cfr"])
def test_a_broken_contract_names_the_method_and_the_moves(name, method, tmp_path):
    rules, message = BROKEN[name]
    with pytest.raises(sparring.EnvError, match=message):
        train(env=rules, method=method, stop={"iterations": 1})
    assert not list(tmp_path.iterdir())


@pytest.mark.full
def test_a_line_of_play_that_never_ends_is_named_but_can_be_trained_on():
    endless = changed(
        is_terminal=lambda self: 0 in self.moves, observation=lambda self, player: [0], returns=lambda self: [0, 0]
    )
    with pytest.raises(sparring.ConfigError, match=r"moves that begin \d, \d, 1, 1, .* is_terminal\(\) is still false"):
        train(env=endless, method="cfr")
    assert "nash_conv" not in train(env=endless, stop={"iterations": 1}).summary


def test_rules_that_draw_for_themselves_are_not_exact():
    report = sparring.check(changed(returns=lambda self: [0, 0] if random.random() < 1e-9 else Kuhn.returns(self)))
    assert not report["exact"]
    assert "through chance_outcomes() instead" in report["notes"][-1]


class Pennies:
    """Two teams of two. All move at once, and the first team wins if the number of heads is even."""

    num_players, num_actions, teams, perfect_information = 4, 2, ((0, 2), (1, 3)), True

    def __init__(self):
        self.heads = None

    def current_player(self):
        return -2

    def legal_actions(self, player):
        return [0, 1] if player < 3 else []

    def apply_actions(self, actions):
        self.heads = sum(actions[:3])

    apply_action = apply_actions

    def is_terminal(self):
        return self.heads is not None

    def returns(self):
        return np.array([1, -1, 1, -1]) * (-1) ** self.heads

    def observation(self, player):
        return [1]

    def __str__(self):
        return f"heads: {self.heads}"


def test_simultaneous_moves_teams_and_text():
    assert sparring.check(lambda: Pennies())["teams"] == {
        "team_0": ["player_0", "player_2"],
        "team_1": ["player_1", "player_3"],
    }
    assert sparring.exploit(lambda observation, legal: 0, env=Pennies)["gains"] == {"team_0": 0, "team_1": 2}
    assert "heads: None" in sparring.watch("random", env=Pennies)["transcript"]


@pytest.mark.parametrize("time_limit", [None, 2])
def test_compiled_rules_step_as_the_same_rules_in_python_do(time_limit):
    compiled = open_env(Compiled, {"seed": 1}).source.compiled()
    if time_limit is None:
        return verify(tree_of(Rules, seed=1), compiled)
    frame, env = Frame.allocate(compiled.spec, (50,)), compiled.make(range(50), time_limit)
    env.reset(np.arange(50, dtype=np.uint64), frame)
    for _ in range(time_limit):
        frame.clear()
        env.step([np.ones((50, 2, 1), np.float32)], frame)
    assert frame.truncated.any()
    assert (frame.final_observation[0][frame.truncated].sum(axis=1) == 1).all()
    return None


@pytest.mark.parametrize(
    "name", ["phantom_ttt", "dark_hex(board_size=3)", "connect_four", "connect_four(egocentric_obs_tensor=True)"]
)
def test_the_shipped_rules_are_openspiels(name):
    source, envs, rng = open_env(f"openspiel/{name}", {}).source, 64, np.random.default_rng(0)
    sides = [
        (factory.make(range(envs), None), Frame.allocate(source.spec, (envs,)))
        for factory in (source, source.compiled())
    ]
    for env, frame in sides:
        env.reset(np.arange(envs, dtype=np.uint64), frame)
    (_, theirs), (_, ours) = sides
    results = set()
    for _ in range(600):
        for field in ("acting", "reward", "ended", "terminated"):
            np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))
        np.testing.assert_array_equal(ours.observation[0][ours.acting], theirs.observation[0][ours.acting])
        np.testing.assert_array_equal(ours.mask[0][ours.acting], theirs.mask[0][ours.acting])
        results |= set(ours.reward[ours.ended, 0].tolist())
        actions = [source.spec.groups[0].spaces.actions.sample(theirs.mask[0], rng)]
        for env, frame in sides:
            frame.clear()
            env.step(actions, frame)
    assert results == ({-1, 1} if "hex" in name else {-1, 0, 1})


def test_training_uses_the_shipped_rules_only_for_the_game_that_they_are_of():
    assert sparring.check("openspiel/connect_four")["api"] == "OpenSpiel, on compiled rules"
    assert not open_env("openspiel/connect_four(rows=5)", {}).source.compiled()
    assert not open_env("openspiel/misere(game=connect_four())", {}).source.compiled()
    assert not open_env("openspiel/phantom_ttt(obstype=reveal-numturns)", {}).source.compiled()
    assert "phantom_ttt" in pyspiel.registered_names()


@pytest.fixture
def no_stored_trees(monkeypatch):
    monkeypatch.setitem(build.QUICK_NODES, "python", 10)
    monkeypatch.setattr(streamed, "_PART", 10)


@pytest.mark.full
def test_a_large_game_logs_nash_conv_only_when_asked(no_stored_trees, capsys):
    settings = {"env": KUHNS[-1], "rollout": {"batches": 1}, "stop": {"iterations": 3}}
    assert "nash_conv" not in train(settings).summary
    run = train(settings, score={"metric": "nash_conv"})
    assert run.metrics["metric"].count("nash_conv") == 1
    assert sparring.exploit(run, env=KUHNS[0])["nash_conv"] == pytest.approx(run.summary["nash_conv"], abs=1e-9)
    walked = sparring.exploit(run, trust=True)
    assert (walked["exact"], "returns" in walked) == (True, False)
    assert walked["nash_conv"] == pytest.approx(run.summary["nash_conv"], abs=1e-9)


@pytest.mark.parametrize(
    ("promise", "value"), [("position_size", 1), ("observation_code", staticmethod(lambda state, player: 0))]
)
def test_compiled_rules_that_promise_too_much_are_refused(promise, value, no_stored_trees):
    rules = type("Changed", (Reference.of(KUHNS[-1]).load(),), {promise: value})
    with pytest.raises(sparring.EnvError, match=f"two states that {promise} says are alike"):
        sparring.exploit("random", env=rules)
