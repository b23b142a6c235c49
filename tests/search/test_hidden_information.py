"""Search where something is hidden: it reads only what its seat knows, and weighs each state by the strategy."""

import numpy as np
import pyspiel
import pytest
import search_games as games
from search_games import after

import sparring
from sparring.extend import Policy


class Bettor(Policy):
    """The first player bets with one card only, and the second calls half of the time."""

    card = 1

    def probabilities(self, seat, observations, masks):
        bets = np.where(observations[:, 0] == 0, observations[:, 1] == self.card, 0.5)
        return np.column_stack([1 - bets, bets])

    def serialize(self):
        return {}

    @classmethod
    def deserialize(cls, seats, data, trust):
        return cls(seats)


class Bluffer(Bettor):
    card = 0


@pytest.mark.parametrize("env", [{"name": games.Bluff}, {"name": games.ResampledBluff, "padding": 40}])
@pytest.mark.parametrize(("name", "call"), [("Bettor", -2), ("Bluffer", 2)])
def test_each_state_is_weighted_by_the_strategys_chance_of_reaching_it(env, name, call):
    strategy, found = sparring.load(f"{__file__}:{name}+search=50", env=env), []
    for card in (0, 1):
        state = after(env["name"](env.get("padding", 0)), card, *[0] * env.get("padding", 0), 1)
        player = strategy.player("player_1", 3)
        np.testing.assert_allclose(player.action_values(state.observation(1), state=state), [-1, call])
        found.append(player.probabilities(state.observation(1), state=state))
    np.testing.assert_array_equal(*found)
    assert (found[0][1] > 0.55) if call > 0 else (found[0][1] < 0.45)


def test_a_large_game_without_resample_is_told_what_to_add():
    with pytest.raises(sparring.ConfigError, match=r"give its rules resample\(\) and history\(\).*perfect_information"):
        sparring.load("random+search=10", env={"name": games.Bluff, "padding": 40})


def test_search_makes_leduc_less_exploitable_and_does_not_see_the_opponents_card():
    assert sparring.exploit("leduc+search=200")["nash_conv"] < 0.8 * sparring.exploit("leduc")["nash_conv"]
    strategy, game = sparring.load("leduc+search=200"), pyspiel.load_game("leduc_poker")
    states = [after(game.new_initial_state(), card, 2, 2) for card in (0, 3, 5)]
    seen = states[0].information_state_tensor(1), states[0].legal_actions_mask()
    assert len({tuple(strategy.player("player_1", 0).probabilities(*seen, state)) for state in states}) == 1
    with pytest.raises(sparring.ConfigError, match="needs the game"):
        strategy.player("player_1").act(*seen)


def test_an_openspiel_game_without_a_tree_is_resampled():
    name = "leduc_poker(players=4)"
    strategy, game = sparring.load("random+search=300", env=f"openspiel/{name}"), pyspiel.load_game(name)
    found = []
    for cards in ((9, 0, 2, 4), (9, 8, 6, 1), (0, 9, 2, 4)):
        state = after(game.new_initial_state(), *cards)
        seen = state.information_state_tensor(0), state.legal_actions_mask()
        found.append(strategy.player("player_0", 0).action_values(*seen, state)[1:])
    np.testing.assert_array_equal(found[0], found[1])
    assert (found[0] > found[2]).all()


def test_simultaneous_moves_are_searched_by_their_tree():
    env = "openspiel/goofspiel(num_cards=3,imp_info=True)"
    assert (
        sparring.exploit("random+search=200", env=env)["nash_conv"]
        < sparring.exploit("random", env=env)["nash_conv"] / 2
    )
