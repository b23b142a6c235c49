"""Training starts from a strategy of an earlier form of the game."""

import numpy as np
import probes
import pytest
from gymnasium import spaces
from harness import new_policy, train

import sparring
from sparring.envs.contract import Spaces
from sparring.policies.players import Player
from sparring.policies.transfer import carry_over


class Cards(probes.Single):
    """A card is shown, and naming it pays."""

    def __init__(self, cards=3):
        self.observation_space = self.action_space = spaces.Discrete(cards)

    def observe(self):
        self.card = int(self.np_random.integers(self.action_space.n))
        return self.card

    def play(self, action):
        return float(action == self.card), True, False


def box(*shape):
    return spaces.Box(-1, 1, shape, np.float32)


def test_after_a_card_is_added_it_plays_as_before_says_what_was_kept_and_learns_the_rest(capsys):
    old = train(env=Cards, learner={"lr": 0.01}, stop={"steps": 5000})
    settings = {"env": {"name": Cards, "cards": 4}, "teams": {"agent": {"policy": old.path}}}
    with sparring.start(settings, learner={"lr": 0.002}, stop={"steps": 10_000}, runtime="inline", trust=True) as run:
        first = run.strategy().player("agent")
        assert all(first.probabilities(card)[card] > 0.8 for card in range(3))
        run.finish()
    assert "3 of the 4 inputs and 3 of the 4 outputs keep their weights" in capsys.readouterr().err
    assert [run.strategy().player("agent").act(card, greedy=True) for card in range(4)] == [0, 1, 2, 3]


@pytest.mark.parametrize("model", [{"name": "mlp"}, {"name": "mlp", "per_key": True}, {"name": "gru"}], ids=str)
def test_inputs_are_matched_by_key_and_position(model):
    """The key `a` grows, and `added` sorts before `b`, so every input of `b` moves."""
    before = Spaces(spaces.Dict(a=box(2), b=spaces.Discrete(3)), spaces.Discrete(3))
    after = Spaces(spaces.Dict(a=box(3), added=box(2), b=spaces.Discrete(3)), spaces.Discrete(4))
    old, new = (
        new_policy(probes.team_of(kind), seed=seed, spread=0.3, **model) for seed, kind in enumerate((before, after))
    )
    new.networks[0].weights[:] = carry_over(old.networks[0], new.networks[0])[0].weights

    seen = {"a": np.float32([0.5, -0.3]), "b": 2}
    grown = {"a": np.float32([0.5, -0.3, 0.9]), "added": np.float32([1, -1]), "b": 2}
    expected, found = (
        Player("agent", "member", policy, 0, 0).probabilities(each) for policy, each in ((old, seen), (new, grown))
    )
    np.testing.assert_allclose(found[:3] / found[:3].sum(), expected, atol=1e-5)


def test_a_solved_game_is_carried_over_too():
    old = train(env=Cards, method="cfr", stop={"iterations": 50})
    settings = {"env": {"name": Cards, "cards": 4}, "teams": {"agent": {"policy": old.path}}}
    with sparring.start(settings, runtime="inline", quiet=True, trust=True) as run:
        assert all(run.strategy().player("agent").probabilities(card)[card] > 0.8 for card in range(3))


def test_a_model_that_would_keep_nothing_is_refused():
    old, new = (
        new_policy(probes.team_of(Spaces(box(size), spaces.Discrete(3))), hidden=[4 * size]).networks[0]
        for size in (2, 3)
    )
    with pytest.raises(ValueError, match="its layers have other sizes"):
        carry_over(old, new)


def test_a_game_with_nothing_in_common_is_refused():
    kinds = Spaces(spaces.Dict(a=box(2)), spaces.Discrete(3)), Spaces(spaces.Dict(b=box(2)), spaces.Discrete(3))
    with pytest.raises(ValueError, match="no input in common"):
        carry_over(*(new_policy(probes.team_of(kind)).networks[0] for kind in kinds))
