"""Search on the true state: its values and proofs, chance, and the games that it refuses."""

import copy
import pickle
import random

import numpy as np
import pyspiel
import pytest
import search_games as games
from harness import EXAMPLES
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.utils import OrderEnforcingWrapper
from search_games import after

import sparring
from sparring.references import Reference
from sparring.search import gumbel, mcts

TIC_TAC_TOE = pyspiel.load_game("tic_tac_toe")


def searcher(env, agent="player_0", simulations=400, seed=0, **options):
    return sparring.load(f"random+search={simulations}", env={"name": env, **options}).player(agent, seed)


def minimax(state):
    if state.is_terminal():
        return state.returns()[0]
    return (min if state.current_player() else max)(minimax(state.child(a)) for a in state.legal_actions())


@pytest.fixture(scope="module")
def plain():
    return sparring.load("random+search=2000", env="openspiel/tic_tac_toe")


@given(st.permutations(range(9)), st.integers(3, 7))
def test_a_proved_value_and_its_move_are_those_of_minimax(plain, order, count):
    state = TIC_TAC_TOE.new_initial_state()
    for move in order[:count]:
        state = state if state.child(move).is_terminal() else state.child(move)
    mover = state.current_player()
    player, seen = plain.player(f"player_{mover}", 0), state.observation_tensor(mover)
    assert player.value(seen, state=state) == minimax(state) * (1 - 2 * mover)
    assert minimax(state.child(player.act(seen, state=state))) == minimax(state)


def test_it_takes_the_quickest_win_and_puts_off_a_loss():
    state = after(pyspiel.load_game("connect_four").new_initial_state(), 1, 1, 2, 2, 3, 3)
    assert searcher("openspiel/connect_four").act(state.observation_tensor(0), state=state) in (0, 4)
    lost = after(TIC_TAC_TOE.new_initial_state(), 0, 3, 1)
    assert searcher("openspiel/tic_tac_toe", "player_1").act(lost.observation_tensor(1), state=lost) == 2


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"goal": 7}, [1, -1]),
        ({"goal": 4, "again": True}, [-1, 1]),
        # The third player wins after 1, 1 and loses nothing by either move after 2, so the first move decides nothing.
        ({"goal": 3, "players": 3}, [-0.5, -0.5]),
        ({"goal": 2, "players": 3}, [-0.5, 1]),
    ],
)
def test_two_moves_in_a_row_and_three_players(options, values):
    state, player = games.Race(**options), searcher(games.Race, **options)
    found = player.action_values(state.observation(0), state=state)
    assert found.argmax() == np.argmax(values)
    assert found.max() == max(values)


@pytest.mark.parametrize("low", [-1, 0, 1])
def test_proofs_do_not_depend_on_where_the_returns_lie(low):
    state, player = games.PaidRace(low=low), searcher(games.PaidRace, low=low)
    assert player.act(state.observation(0), state=state) == 0
    assert player.value(state.observation(0), state=state) == low + 1


def test_a_win_that_random_play_found_is_not_taken_for_the_highest_return():
    state, player = games.Gammon(goal=4), searcher(games.Gammon, simulations=4000, goal=4)
    assert player.action_values(state.observation(0), state=state)[:2].tolist() == [2, 1]


def test_without_a_declared_highest_return_it_still_takes_and_blocks_a_win():
    strategy = sparring.load("random+search=60", env={"name": games.OpenRace, "goal": 40})
    for count, best in ((38, 1), (39, 0), (35, 1), (36, 0)):
        (state := games.OpenRace(goal=40)).count = count
        assert {strategy.player("player_0", seed).act(state.observation(0), state=state) for seed in range(5)} == {best}


@pytest.mark.parametrize("source", ["own", "python", "numpy"])
@pytest.mark.parametrize(("chance", "best"), [(0.3, 0), (0.8, 1)])
def test_chance_is_drawn_anew_and_never_from_the_live_game(source, chance, best):
    strategy, results = (
        sparring.load("random+search=300", env={"name": games.Gamble, "chance": chance, "source": source}),
        [],
    )
    for seed in range(3):
        (env := games.Gamble(chance, source)).reset(seed)
        random.seed(seed), np.random.seed(seed)  # noqa: NPY002
        before = pickle.dumps((vars(env), random.getstate(), np.random.get_state()))  # noqa: NPY002
        results.append(strategy.player("first", 7).action_values(env.observe("first"), state=env))
        assert pickle.dumps((vars(env), random.getstate(), np.random.get_state())) == before  # noqa: NPY002
    np.testing.assert_array_equal(results[1:], results[:-1])
    assert results[0].argmax() == best
    assert results[0][best] == pytest.approx([0.2, 2 * chance - 1][best], abs=0.15)


def test_a_function_that_closes_over_the_game_does_not_reach_the_live_one():
    (env := games.WithClosure()).reset(0)
    assert searcher(games.WithClosure, "first", 100).act(env.observe("first"), state=env) == 0
    assert env.agent_selection == "first"


def test_a_tree_shows_that_an_undeclared_game_hides_nothing_or_that_it_does():
    for cls in (games.Undeclared, games.UndeclaredDrawnEarly):
        strategy, seen = sparring.load("random+search=200", env=cls), set()
        for seed in range(8):
            (env := cls()).reset(seed)
            seen.add(tuple(strategy.player("first", 0).probabilities(env.observe("first"), state=env)))
        ((safe, _),) = seen
        assert safe == 1 if cls is games.Undeclared else 0.5 < safe < 1


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (games.DrawnEarly, "declares perfect_information, but the same moves and draws led to different play"),
        (games.HiddenGoal, "declares perfect_information, but"),
        (games.RolledInside, "cannot be searched, since it draws from a random generator"),
        (games.Unseeded, "cannot be searched, since the same moves from one state led to different play"),
        (games.Locked, "cannot be searched, since its state cannot be copied.*lock"),
        ("openspiel/phantom_ttt", "cannot be resampled.*resample_from_infostate"),
        ("mpe/simple_spread", "cannot be searched, since its states cannot be copied"),
    ],
)
def test_a_game_that_cannot_be_searched_is_refused_on_loading(env, message):
    with pytest.raises(sparring.ConfigError, match=message):
        sparring.load("random+search=10", env=env)


def test_a_search_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(sparring.ConfigError, match=r"10,000,000,000 simulations needs [\d,.]+ GB"):
        sparring.load("connect-four+search=10000000000")


def test_a_state_that_is_missing_or_wrong_is_named():
    player, state = searcher("openspiel/tic_tac_toe"), TIC_TAC_TOE.new_initial_state()
    seen = state.observation_tensor(0)
    with pytest.raises(sparring.ConfigError, match=r"searches, so it needs the game.*state="):
        player.act(seen)
    with pytest.raises(sparring.EnvError, match="`state` is a list, but should be the game's OpenSpiel state"):
        player.act(seen, state=seen)
    with pytest.raises(sparring.EnvError, match="does not show the observation"):
        player.act(seen, state=after(state.clone(), 0, 1))
    assert player.act(seen, legal=np.eye(9)[5], state=state) == 5
    assert sparring.load("random", env="openspiel/tic_tac_toe").player("player_0").act(seen, state="ignored") in range(
        9
    )


def test_the_subtree_of_the_moves_that_were_made_is_reused(monkeypatch):
    simulations, simulate = [], mcts.Search.simulate
    monkeypatch.setattr(mcts.Search, "simulate", lambda *x: simulations.append(1) or simulate(*x))
    state, player = pyspiel.load_game("connect_four").new_initial_state(), searcher("openspiel/connect_four")
    move = player.act(state.observation_tensor(0), state=state)
    assert len(simulations) == 400
    after(state, move, 3)
    first, again = (player.probabilities(state.observation_tensor(0), state=state) for _ in range(2))
    assert len(simulations) < 3 * 400 - 4
    assert first.tolist() == again.tolist()
    assert player.act(state.observation_tensor(0), state=state) == first.argmax()


def test_the_subtree_of_a_move_that_was_not_made_is_never_reused(monkeypatch):
    simulations, simulate = [], mcts.Search.simulate
    monkeypatch.setattr(mcts.Search, "simulate", lambda *x: simulations.append(1) or simulate(*x))
    state, player = pyspiel.load_game("connect_four").new_initial_state(), searcher("openspiel/connect_four")
    after(state, (player.act(state.observation_tensor(0), state=state) + 1) % 7, 3)
    player.act(state.observation_tensor(0), state=state)
    assert len(simulations) == 2 * 400


def test_a_batch_of_games_gets_the_moves_of_single_players():
    strategy = sparring.load("random+search=30", env="openspiel/connect_four")
    states = [after(pyspiel.load_game("connect_four").new_initial_state(), move, 3) for move in range(6)]
    seen = [state.observation_tensor(0) for state in states]
    singly = [strategy.player("player_0", n).act(seen[n], state=states[n]) for n in range(6)]
    assert len(set(singly)) > 1
    assert strategy.players("player_0", range(6)).act([None, *seen[1:]], states=states) == [None, *singly[1:]]


def test_the_users_live_game_needs_no_trust_and_may_be_wrapped():
    name = f"{EXAMPLES}/othello.py:Othello"
    sparring.train(
        env=name, rollout={"envs": 2, "length": 4}, stop={"iterations": 1}, out="run", quiet=True, runtime="inline"
    )
    (env := OrderEnforcingWrapper(Reference.of(name).load()())).reset()
    board, seen = copy.copy(env.board), env.observe("black")
    assert seen["action_mask"][sparring.load("run+search=8").player("black", 0).act(seen, state=env)]
    assert env.board == board


@pytest.mark.parametrize("env", ["openspiel/connect_four", "openspiel/pig(winscore=12)", f"{EXAMPLES}/nim.py:Nim"])
@pytest.mark.full_after(1)
def test_plain_search_beats_random_play(env):
    first, second = sparring.evaluate("random+search=40", "random", env=env, episodes=24)["lineups"]
    leads = [next(iter(lineup["returns"].values()))["mean"] for lineup in (first, second)]
    assert leads[0] - leads[1] > 0.8


@given(st.integers(1, 40), st.integers(2, 200))
def test_sequential_halving_uses_every_simulation_on_moves_that_exist(moves, simulations):
    visits = np.zeros(moves, int)
    for wanted in gumbel.halving_schedule(moves, simulations):
        visits[np.flatnonzero(visits == wanted)[0]] += 1
    assert visits.sum() == simulations
    assert np.count_nonzero(visits) == min(moves, simulations, gumbel.MAX_CONSIDERED)
