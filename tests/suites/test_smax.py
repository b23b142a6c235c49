import numpy as np
import pytest
import torch
from conformance import conforms
from harness import train, weights_of
from manual.running import test_the_manuals_examples_run  # noqa: F401

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.suites import smax, smax_battles
from sparring.envs.suites.smax_tensors import SMAXTensorEnv

OPEN = {"name": "smax/3m", "opponent": "none"}


@pytest.mark.parametrize(
    ("teams", "learner", "options"),
    [({"ally": 3}, "qmix", {}), ({"ally": 3, "enemy": 3}, "mappo", {"opponent": "none"})],
)
def test_it_conforms(teams, learner, options):
    conforms("smax/3m", teams, learner, **options)


def test_every_scenario_of_the_package_is_listed_and_has_its_sides():
    _, package = smax_battles.libraries()
    assert set(smax.names()) == set(package.smax_env.MAP_NAME_TO_SCENARIO)
    spec = open_env("smax/5m_vs_6m", {"opponent": "none"}).source.spec
    assert {team: len(agents) for team, agents in spec.teams.items()} == {"ally": 5, "enemy": 6}


def test_it_plays_as_the_original_does():
    jax, _ = smax_battles.libraries()
    game, factory = smax_battles.jaxmarl_env("3m", smax_battles.Rules()), open_env("smax/3m", {}).source
    ours, frame = factory.make(range(1), None), sparring.Frame.allocate(factory.spec, (1,), with_state=True)
    ours.reset(np.uint64([7]), frame)
    key, _, reset_key = jax.random.split(np.uint32([0, 7]), 3)
    (observations, state), done, rng = game.reset(reset_key), {"__all__": False}, np.random.default_rng(0)
    while not done["__all__"]:
        legal = game.get_avail_actions(state)
        np.testing.assert_allclose(frame.observation[0][0], [observations[agent] for agent in game.agents], atol=1e-5)
        np.testing.assert_allclose(frame.state[0], observations["world_state"], atol=1e-5)
        np.testing.assert_equal(frame.mask[0][0], np.array([legal[agent] for agent in game.agents], bool))
        actions = [
            np.flatnonzero(mask)[-1] if mask[5:].any() else rng.choice(np.flatnonzero(mask))
            for mask in frame.mask[0][0]
        ]
        frame.clear()
        ours.step([np.float32(actions).reshape(1, 3, 1)], frame)
        key, step_key, _ = jax.random.split(key, 3)
        observations, state, rewards, done, _ = game.step_env(
            step_key, state, dict(zip(game.agents, actions, strict=True))
        )
        np.testing.assert_allclose(frame.reward[0], [rewards[agent] for agent in game.agents], atol=1e-5)
        assert frame.ended[0] == done["__all__"]


def test_the_tensor_form_plays_as_the_blocks_do_and_either_can_go_on_from_the_other():
    """JAX cannot read the stand-in device's memory, so this passes tensors through DLPack on the CPU."""
    factory, copies = open_env("smax/3m", {"opponent": "none"}).source, 40
    rules, jax_cpu = smax_battles.Rules(opponent="none"), smax_battles.libraries()[0].devices("cpu")[0]
    blocks, tensor_form = factory.make(range(copies), 14), SMAXTensorEnv(factory.spec, "3m", rules, copies, 14, jax_cpu)
    expected, frame = (sparring.Frame.allocate(factory.spec, (copies,), with_state=True) for _ in range(2))
    blocks.reset(np.arange(copies, dtype=np.uint64), expected)
    tensor_form.reset(np.arange(copies, dtype=np.uint64), frame)
    endings = np.zeros(2)
    for time in range(30):
        # A unit attacks if it can, and else walks east. In every other battle all stand still until time is up.
        legal = expected.mask[0]
        actions = np.where(legal[..., 5:].any(-1), 5 + legal[..., 5:].argmax(-1), np.where(legal[..., 1], 1, 4))
        actions[::2] = 4
        actions, tensors = np.float32(actions)[..., None], frame.map(torch.from_numpy)
        expected.clear(), frame.clear()
        blocks.step([actions], expected)
        if time == 20:
            tensor_form.step([actions], frame)
        else:
            tensor_form.step_tensors([torch.from_numpy(actions)], tensors)
        for name, values in expected.arrays().items():
            rows = expected.truncated[:, 0] if name.startswith("final") else slice(None)
            np.testing.assert_allclose(frame.arrays()[name][rows], values[rows], atol=1e-4, err_msg=name)
        if expected.ended.any():
            np.testing.assert_equal(np.asarray((tensors.info or frame.info)["battle_won"]), expected.info["battle_won"])
        endings += expected.terminated.sum(), expected.truncated.sum()
    assert endings.all()
    for name, leaf in blocks.save().items():
        np.testing.assert_allclose(tensor_form.save()[name][0], leaf[0], atol=1e-4, strict=True)


@pytest.mark.parametrize(("script", "other"), [("ally", "enemy"), ("enemy", "ally")])
def test_the_script_beats_random_play_from_either_side(script, other):
    (played,) = sparring.evaluate(teams={script: "builtin", other: "random"}, env=OPEN, episodes=20)["lineups"]
    assert played["info"][script]["battle_won"]["mean"] > 0.8


def test_a_resumed_run_goes_on_with_its_open_battles():
    small = {"env": OPEN, "rollout": {"envs": 4, "length": 7, "batches": 1}}
    whole, half = (train(**small, stop={"iterations": count}) for count in (4, 2))
    resumed = sparring.resume(half.path, stop={"iterations": 4}, quiet=True)
    assert weights_of(resumed.strategy()) == weights_of(whole.strategy())
