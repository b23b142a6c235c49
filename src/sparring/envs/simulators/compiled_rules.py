"""Compiled rules: Numba functions over a state that is a small array of whole numbers.

Kernels that play a game call them through the global `rules`, and are compiled once for each game.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sparring.errors import EnvError
from sparring.ops import jit
from sparring.ops.arrays import Floats, Ints

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_FUNCTIONS = (
    *("current_player", "legal_actions", "apply_action", "returns", "observation"),
    *("chance_outcomes", "observation_code"),
)
DEFAULT_CHANCE_OUTCOMES = 1024


def is_compiled(rules: Any) -> bool:
    return hasattr(rules, "initial_state")


class CompiledRules:
    def __init__(self, declared: Any) -> None:
        """`declared` is the user's object."""
        self.declared, self.num_players, self.num_actions = declared, declared.num_players, declared.num_actions
        initial = np.asarray(declared.initial_state())
        if initial.ndim != 1 or initial.dtype.kind not in "iu" or not hasattr(declared, "observation_shape"):
            raise EnvError("compiled rules need observation_shape, and initial_state() should return whole numbers.")
        self.initial: Ints = initial.astype(np.int64)
        #: How many numbers at the start of a state decide all further play.
        self.position_size: int = getattr(declared, "position_size", len(initial))
        #: The length of the arrays that actions and chance's outcomes are written to.
        self.width: int = max(self.num_actions, getattr(declared, "max_chance_outcomes", DEFAULT_CHANCE_OUTCOMES))
        self.observation_size = int(np.prod(declared.observation_shape))
        self.has_codes = hasattr(declared, "observation_code")
        given = (getattr(declared, name, None) for name in _FUNCTIONS)
        self.functions = _module_of(self.num_players, len(initial), *given)

    def specialized(self, kernel: Kernel) -> Kernel:
        # Only Sparring's own rules are covered by the digest that names the cache of compiled kernels.
        is_built_in = type(self.declared).__module__.startswith("sparring.")
        return jit.specialized(kernel, "rules", self.functions, type(self.declared).__module__ * is_built_in)


@functools.cache
def _module_of(num_players: int, state_size: int, *functions: Any) -> Any:
    """Numba treats a module's attributes as constants, so calls through one can be inlined."""
    module: Any = types.ModuleType("rules")
    module.num_players, module.state_size = num_players, state_size
    defaults = {"chance_outcomes": _no_outcomes, "observation_code": _no_code}
    for name, function in zip(_FUNCTIONS, functions, strict=True):
        setattr(module, name, jit.compiled(function or defaults[name]))
    return module


@jit.inlined
def _no_outcomes(state: Ints, actions: Ints, probabilities: Floats) -> int:
    return 0


@jit.inlined
def _no_code(state: Ints, player: int) -> int:
    return 0


class CompiledState:
    """A state of compiled rules, with the methods of a rules class. Through it they are checked and rendered."""

    def __init__(self, rules: CompiledRules, state: Ints | None = None) -> None:
        self._rules, self._functions = rules, rules.functions
        self.state = rules.initial.copy() if state is None else state
        self.num_players, self.num_actions = rules.num_players, rules.num_actions

    @property
    def perfect_information(self) -> Any:
        return getattr(self._rules.declared, "perfect_information", False)

    def clone(self) -> CompiledState:
        return CompiledState(self._rules, self.state.copy())

    def current_player(self) -> int:
        return self._functions.current_player(self.state)

    def legal_actions(self) -> list[int]:
        actions = np.empty(self._rules.width, np.int64)
        return actions[: self._functions.legal_actions(self.state, actions)].tolist()

    def chance_outcomes(self) -> list[tuple[int, float]]:
        actions, probabilities = np.empty(self._rules.width, np.int64), np.empty(self._rules.width)
        count = self._functions.chance_outcomes(self.state, actions, probabilities)
        return list(zip(actions[:count].tolist(), probabilities[:count].tolist(), strict=True))

    def apply_action(self, action: int) -> None:
        self._functions.apply_action(self.state, action)

    def returns(self) -> Floats:
        self._functions.returns(self.state, returns := np.zeros(self.num_players))
        return returns

    def observation(self, player: int) -> Floats:
        self._functions.observation(self.state, player, row := np.zeros(self._rules.observation_size, np.float32))
        return row.reshape(self._rules.declared.observation_shape)

    def action_name(self, player: int, action: int) -> str:
        return str(getattr(self._rules.declared, "action_name", lambda _, number: number)(player, action))

    def __str__(self) -> str:
        return str(getattr(self._rules.declared, "to_string", lambda _: "")(self.state))
