"""Both ways of stepping an OpenSpiel game are compared with a simple loop over pyspiel."""

import tracemalloc

import numpy as np
import pyspiel
import pytest
from harness import flattened, rollout_spec_of, seated, train

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.suites.openspiel import names
from sparring.envs.trees.finder import TreeFinder
from sparring.envs.trees.walk import walk
from sparring.errors import NoTree
from sparring.experience.trajectory import FIRST

GAMES = [
    "kuhn_poker(players=3)",
    "leduc_poker",
    "goofspiel(num_cards=3,imp_info=True)",
    "oshi_zumo(coins=3,size=1,horizon=3)",
    "cliff_walking(height=3,width=3,horizon=4)",
    "python_kuhn_poker",
]


def after_chance(state):
    if not state.is_chance_node():
        return [state]
    return [end for action, _ in state.chance_outcomes() for end in after_chance(state.child(action))]


def shows(state, frames, time):
    """Whether this state would give the frame's position."""
    kind = state.get_game().get_type()
    observe = state.information_state_tensor if kind.provides_information_state_tensor else state.observation_tensor
    for player, acting in enumerate(frames.acting[time, 0]):
        legal = state.legal_actions(player)
        if acting != bool(legal):
            return False
        observation, mask = frames.observation[0][time, 0, player], frames.mask[0][time, 0, player]
        if acting and (np.flatnonzero(mask).tolist() != legal or not np.allclose(observation, observe(player))):
            return False
    return True


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("name", GAMES)
def test_the_frames_are_those_of_a_possible_history(name, compiled):
    """Chance is hidden, so every state that could explain the frames so far is followed."""
    rollout_spec = rollout_spec_of(flattened(name)[0] if compiled else f"openspiel/{name}", envs=1, length=150)
    trajectory, episodes = seated(rollout_spec).collect({})
    game, frames = pyspiel.load_game(name), trajectory.frames
    candidates, earned = after_chance(game.new_initial_state()), 0
    for time in range(FIRST, FIRST + 150):
        joint = trajectory.action[0][time, 0, :, 0].astype(int).tolist()
        candidates = [state.clone() for state in candidates if shows(state, frames, time)]
        for state in candidates:
            if state.is_simultaneous_node():
                state.apply_actions(joint)
            else:
                state.apply_action(joint[state.current_player()])
        earned, ended = earned + frames.reward[time + 1, 0], frames.ended[time + 1, 0]
        candidates = [end for state in candidates for end in after_chance(state) if end.is_terminal() == ended]
        candidates = [state for state in candidates if np.allclose(state.returns(), earned)]
        assert candidates
        assert (frames.terminated[time + 1, 0] == ended).all()
        if ended:
            candidates, earned = after_chance(game.new_initial_state()), 0
    assert len(episodes) > 10


def test_equal_keys_mean_equal_observations():
    frames = seated(rollout_spec_of(flattened("leduc_poker")[0], envs=256)).collect({})[0].frames
    acting, views = frames.acting, flattened("leduc_poker")[1].distinct_views
    assert len(views.observation) == 936
    np.testing.assert_array_equal(frames.observation[0][acting], views.observation[frames.key[acting]])
    np.testing.assert_array_equal(frames.mask[0][acting], views.mask[frames.key[acting]])


def test_the_limit_is_on_the_number_of_nodes():
    leduc = open_env("openspiel/leduc_poker", {}).source.simulator()
    assert len(walk(leduc, max_nodes=9457)) == 9457
    with pytest.raises(NoTree, match="more than 9,456 nodes"):
        walk(leduc, max_nodes=9456)


@pytest.mark.parametrize("name", ["chess", "go", "connect_four", "hanabi"])
def test_a_large_game_is_found_out_without_being_walked(name):
    source = open_env(f"openspiel/{name}", {}).source
    tracemalloc.start()
    try:
        assert TreeFinder(source).tree(required=True) is None
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_chess_trains_through_pyspiel():
    run = train(env="openspiel/chess", rollout={"envs": 4, "length": 8}, stop={"steps": 64})
    assert run.summary["steps"] == 64
    assert "nash_conv" not in run.summary


def test_a_time_limit_cuts_an_episode_and_shows_its_last_observation():
    trajectory, episodes = seated(rollout_spec_of("openspiel/connect_four", envs=2, length=6, time_limit=3)).collect({})
    frames = trajectory.frames
    assert episodes.length.tolist() == [3] * 4
    assert frames.truncated[FIRST + 3].all()
    assert not frames.terminated.any()
    assert (frames.final_observation[0][FIRST + 3, :, :, : 2 * 42].sum(axis=-1) == 3).all()


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [kind.short_name for kind in pyspiel.registered_games() if kind.default_loadable and kind.short_name in names()],
)
def test_every_game_is_stepped_through_pyspiel(name):
    if name == "crossword":  # it declares a tensor that it does not implement
        with pytest.raises(sparring.ConfigError, match="ObservationTensorShape unimplemented"):
            rollout_spec_of(f"openspiel/{name}")
        return
    trajectory, _ = seated(rollout_spec_of(f"openspiel/{name}", envs=2, length=30)).collect({})
    acting = trajectory.frames.acting[FIRST:-1]
    chosen = np.take_along_axis(trajectory.frames.mask[0], trajectory.action[0].astype(int), axis=-1)[FIRST:-1]
    assert acting.any(axis=-1).all()
    assert chosen[acting].all()
