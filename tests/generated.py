"""Hypothesis strategies for spaces."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

_SHAPES = st.sampled_from([(), (1,), (3,), (2, 2)])
_DISCRETE = st.one_of(
    st.builds(lambda n, start: spaces.Discrete(n, start=start), st.integers(1, 4), st.integers(-2, 2)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 3), min_size=1, max_size=3)),
    st.builds(spaces.MultiBinary, st.integers(1, 3)),
    st.builds(lambda shape: spaces.Box(-1, 2, shape, np.int32), _SHAPES),
)
_REAL = st.builds(
    lambda bounds, shape, dtype: spaces.Box(*bounds, shape, dtype),
    st.sampled_from([(-1, 1), (2, 3), (0, np.inf), (-np.inf, np.inf)]),
    _SHAPES,
    st.sampled_from([np.float32, np.float64]),
)
_IMAGE = st.just(spaces.Box(0, 255, (3, 2, 1), np.uint8))


def _nested(leaves):
    return st.recursive(
        leaves,
        lambda parts: (
            st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
            | st.dictionaries(st.sampled_from("zyx"), parts, min_size=1).map(lambda d: spaces.Dict(list(d.items())))
        ),
        max_leaves=4,
    )


ACTION_SPACES = _nested(_DISCRETE | _REAL)
OBSERVATION_SPACES = _nested(_DISCRETE | _REAL | _IMAGE)


def flat(space, value):
    return np.asarray(spaces.flatten(space, value), np.float64)
