import re

import numpy as np
import pytest
from generated import ACTION_SPACES, OBSERVATION_SPACES, flat
from gymnasium import spaces
from hypothesis import given

import sparring
from sparring import storage
from sparring.envs.actions import ActionCodec
from sparring.envs.observations import ObservationCodec
from sparring.envs.spaces import deserialize, serialize
from sparring.envs.teams import mismatch


@given(OBSERVATION_SPACES)
def test_an_observation_is_flattened_as_gymnasium_does_and_comes_back(space):
    space.seed(0)
    codec, value = ObservationCodec(space), space.sample()
    row = np.full(codec.size, 7, codec.dtype)
    codec.encode(value, row)
    np.testing.assert_allclose(row, flat(space, value), rtol=1e-6)
    assert space.contains(codec.decode(row))
    np.testing.assert_allclose(flat(space, codec.decode(row)), flat(space, value), rtol=1e-6)


@pytest.mark.parametrize("value", [-2, 2, np.int64(2), np.uint8(255), 0.5])
def test_a_category_outside_its_space_is_refused(value):
    with pytest.raises(ValueError, match="outside Discrete"):
        ObservationCodec(spaces.Discrete(3, start=-1)).encode(value, np.zeros(3, np.float32))


@given(ACTION_SPACES)
def test_an_action_comes_back_and_is_always_in_its_space(space):
    space.seed(0)
    codec, value = ActionCodec(space), space.sample()
    row = np.zeros(codec.size, np.float32)
    codec.encode(value, row)
    np.testing.assert_allclose(flat(space, codec.decode(row)), flat(space, value), rtol=1e-6)
    for extreme in (-1e9, 1e9):
        row[codec.parts :] = extreme
        assert space.contains(codec.decode(row))


@pytest.mark.parametrize(
    "space", [spaces.Discrete(3, start=-1), spaces.Box(-0.1, 0.3, (2, 3)), spaces.Box(0, 0.1, (1,), np.float64)]
)
def test_a_batch_of_actions_is_decoded_as_each_is_alone(space):
    codec = ActionCodec(space)
    rows = codec.sample(np.ones((4, 2, codec.mask_size), bool), np.random.default_rng(0))
    rows[..., codec.parts :] *= 3
    batch = codec.decode_batch(rows)
    for env, agent in np.ndindex(4, 2):
        alone = codec.decode(rows[env, agent])
        assert type(batch[env][agent]) is type(alone)
        np.testing.assert_array_equal(batch[env][agent], alone, strict=True)


@given(space=OBSERVATION_SPACES)
def test_a_space_survives_a_file(tmp_path, space):
    storage.save_tree(tmp_path / "space", "strategy", {"space": serialize(space)})
    loaded = deserialize(storage.load_tree(tmp_path / "space", "strategy")["space"])
    assert loaded == space
    assert repr(loaded) == repr(space)


def test_a_compound_mask_may_be_flat_or_shaped_like_the_action():
    codec = ActionCodec(spaces.Dict(aim=spaces.Box(0, 1), fire=spaces.Discrete(2), move=spaces.MultiDiscrete([2, 3])))
    expected = [1, 1, 0, 1, 1, 0, 0]
    for mask in (expected, np.array(expected), {"move": ([0, 1], np.array([1, 0, 0]))}):
        codec.encode_mask(mask, row := np.zeros(7, bool))
        assert row.tolist() == expected
    with pytest.raises(ValueError, match=r"has 2 entries, but .* needs 7"):
        codec.encode_mask([1, 1], row)


def test_a_space_that_cannot_be_supported_is_refused_by_name():
    with pytest.raises(sparring.EnvError, match=r"\['chat'\] is a Text"):
        ObservationCodec(spaces.Dict(chat=spaces.Text(5)))


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (spaces.Dict(move=spaces.Discrete(2)), {"mvoe": [1, 0]}, "has the parts ['mvoe'], but the action has ['move']"),
        (spaces.Dict(move=spaces.Discrete(2)), [[1, 0]], "has the parts [0], but the action has ['move']"),
        (spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(2)]), ([1, 0],), "with None for a part that has no mask"),
        (spaces.Discrete(2), {"move": [1, 0]}, "is {'move': [1, 0]}, but Discrete(2) needs 2"),
        (spaces.Discrete(2), [0, -np.inf], "holds -inf, but should hold 1 for what is legal"),
        (spaces.MultiBinary(2), [1, 1], "needs 4: for each bit"),
    ],
)
def test_a_mask_that_does_not_fit_is_never_dropped(space, mask, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ActionCodec(space).encode_mask(mask, np.zeros(ActionCodec(space).mask_size, bool))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (spaces.Box(0, 9, (1,), int), spaces.Box(0, 2, (1,), int)),
        (spaces.Box(0, 2, (1,), int), spaces.Box(0, 2, (1,))),
        (spaces.Box(0, 255, (2,), np.uint8), spaces.Box(0, 255, (2,))),
    ],
)
def test_spaces_of_one_shape_may_still_be_unlike(one, other):
    for first, second in (((one, one), (one, other)), ((one, one), (other, other))):
        assert str(other) in mismatch([sparring.Spaces(*first)], [sparring.Spaces(*second)], "we", "they")
