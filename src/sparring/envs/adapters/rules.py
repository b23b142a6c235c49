"""A game that is given by its rules, in Python or compiled, as an environment."""

from __future__ import annotations

import dataclasses
import functools
import numbers
import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs import teams
from sparring.envs.adapters.env_adapter import EnvAdapter, TimeStep
from sparring.envs.adapters.serial_vector import SerialVectorEnv
from sparring.envs.adapters.user_constructor import UserConstructor
from sparring.envs.compiled.rules_env import CompiledRulesFactory
from sparring.envs.contract import Env, EnvFactory, EnvSpec, Spaces
from sparring.envs.declared import with_declarations
from sparring.envs.forward_models.contract import ForwardModel
from sparring.envs.forward_models.rules import RulesModel
from sparring.envs.simulators.compiled_rules import CompiledRules, CompiledState, is_compiled
from sparring.envs.simulators.contract import FORCED, PASS, SIMULTANEOUS, TERMINAL, Simulator
from sparring.envs.simulators.rules import METHODS, RulesSimulator, RulesState, require_contract
from sparring.errors import EnvError


def is_rules(value: Any) -> bool:
    """Whether a class or an object is meant as a game's rules."""
    return hasattr(value, "apply_action") and not hasattr(value, "step")


class RulesFactory(EnvFactory):
    engine = "python"

    def __init__(self, constructor: UserConstructor) -> None:
        self._constructor, rules = constructor, constructor.make(0)
        self.api = "compiled rules" if is_compiled(rules) else "rules in Python"
        self._is_compiled = is_compiled(rules)
        try:
            _require_attributes(rules)
            start = self._new_state(None)
            self._shape = _first_observation(start.clone()).shape
            require_contract(self._new_state(self._shape), must_end=False)
        except EnvError as error:
            raise EnvError(f"env '{constructor.name}': {error}") from error.__cause__
        agents = [f"player_{player}" for player in range(rules.num_players)]
        seat = Spaces(spaces.Box(-np.inf, np.inf, self._shape, np.float32), spaces.Discrete(rules.num_actions))
        spec = EnvSpec(dict.fromkeys(agents, seat), turn_based=not hasattr(rules, "apply_actions"))
        # Two players are opponents. Whether more are partners is found by playing, unless the rules say so.
        declared = teams.declared_by(rules, agents)
        if not declared and (given := getattr(rules, "teams", None)) is not None:
            raise EnvError(
                f"env '{constructor.name}': teams is {given!r:.80}, but should be lists that hold each of the players "
                f"0 to {len(agents) - 1} once."
            )
        division = declared or (teams.each(agents) if len(agents) < 3 else None)
        self.spec = with_declarations(dataclasses.replace(spec, teams=division), rules)

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        def make_game(_: int) -> RulesGame:
            return RulesGame(lambda: self._new_state(self._shape), must_end=time_limit is None)

        return SerialVectorEnv(self.spec, RulesAdapter, make_game, env_indices, time_limit)

    def prepare(self, time_limit: int | None) -> None:
        try:
            require_contract(self._new_state(self._shape), must_end=time_limit is None)
        except EnvError as error:
            raise EnvError(f"env '{self._constructor.name}': {error}") from error.__cause__

    def simulator(self) -> Simulator:
        self.prepare(None)
        return RulesSimulator(self._new_state(self._shape), self.spec)

    def forward_model(self) -> ForwardModel:
        if compiled := self.compiled():
            return compiled.forward_model()
        # A copy of rules that keep a generator would show a search the draws to come. The simulator refuses any draw.
        with RulesSimulator(start := self._new_state(self._shape), self.spec).running():
            require_contract(start, must_end=False)
        return RulesModel(self.spec, lambda: self._new_state(self._shape))

    def identity(self) -> str | None:
        return self._constructor.identity()

    def compiled(self) -> CompiledRulesFactory | None:
        return CompiledRulesFactory(self._compiled_rules, self.spec, self.api) if self._is_compiled else None

    def __getstate__(self) -> dict[str, Any]:
        """Each process compiles the rules itself."""
        return {name: value for name, value in vars(self).items() if name != "_rules"}

    @functools.cached_property
    def _rules(self) -> CompiledRules:
        return CompiledRules(self._constructor.make(0))

    def _compiled_rules(self) -> CompiledRules:
        return self._rules

    def _new_state(self, shape: tuple[int, ...] | None) -> RulesState:
        return RulesState(CompiledState(self._rules) if self._is_compiled else self._constructor.make(0), shape)


class RulesGame:
    """One copy of the game. It has the attributes by which an environment is rendered."""

    def __init__(self, new_state: Callable[[], RulesState], must_end: bool) -> None:
        self.new_state, self.must_end, self.state = new_state, must_end, new_state()
        self.open_play = getattr(self.state.rules, "perfect_information", False) is True

    def render(self) -> str | None:
        rules = self.state.rules
        has_text = any("__str__" in vars(cls) for cls in type(rules).__mro__[:-1])
        return str(rules) or None if has_text else None

    def render_for(self, agent: str) -> str | None:
        return self.render() if self.open_play else None

    def action_name(self, agent: str, action: int) -> str | None:
        method = getattr(self.state.rules, "action_name", None)
        return method and str(method(_player(agent), action))


class RulesAdapter(EnvAdapter):
    """If chance ends a game before anyone has moved, the first player gets one forced move, so that it is paid."""

    api = "rules"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        return None

    def reset(self, seed: int | None) -> TimeStep:
        if seed is not None:
            self._rng = random.Random(seed)
        self.env.state = self.env.new_state()
        self._turn = self.env.state.play_chance(self._rng)
        if self._turn != TERMINAL:
            return self._decision()
        first = self.spec.agents[0]
        observation = np.zeros(self.spec.spaces[first].observations.size, np.float32)
        return TimeStep({first: observation}, {}, [first], self.spec.agents, masks={first: self._mask([FORCED])})

    def step(self, actions: Mapping[str, Any]) -> TimeStep:
        state, agents = self.env.state, self.spec.agents
        if self._turn != TERMINAL:
            joint = [actions.get(agent, PASS) for agent in agents]
            state.apply(self._turn, joint if self._turn == SIMULTANEOUS else joint[self._turn])
            self._turn = state.play_chance(self._rng)
        if self._turn == TERMINAL:
            return TimeStep({}, {}, (), (), dict(zip(agents, state.returns(), strict=True)), agents)
        if self.env.must_end:
            state.require_end()
        return self._decision()

    def live_game(self) -> Any:
        return self.env.state.rules

    def cut(self, timestep: TimeStep) -> TimeStep:
        return timestep.cut({agent: self.env.state.observation(_player(agent)) for agent in timestep.alive})

    def _decision(self) -> TimeStep:
        state, agents = self.env.state, self.spec.agents
        masks = {
            agent: self._mask(legal) for agent, legal in zip(agents, state.choices(self._turn), strict=True) if legal
        }
        observations = {agent: state.observation(_player(agent)) for agent in masks}
        return TimeStep(observations, {}, list(masks), agents, masks=masks)

    def _mask(self, legal: Any) -> Any:
        mask = np.zeros(self.env.state.rules.num_actions, bool)
        mask[list(legal)] = True
        return mask


def _player(agent: str) -> int:
    return int(agent.removeprefix("player_"))


def _require_attributes(rules: Any) -> None:
    for name in ("num_players", "num_actions"):
        if not (isinstance(count := getattr(rules, name, None), numbers.Integral) and int(count) > 0):
            raise EnvError(
                f"a game's rules need the attribute {name}, a whole number above 0, but it is {count!r:.80}."
            )
    needed = [name for name in METHODS if not (is_compiled(rules) and name == "is_terminal")]
    if missing := [f"{name}()" for name in needed if not callable(getattr(rules, name, None))]:
        raise EnvError(f"a game's rules need the method{'s' * (len(missing) > 1)} {', '.join(missing)}.")


def _first_observation(start: RulesState) -> Any:
    rng = random.Random(0)
    for _ in range(1000):
        if (turn := (state := start.clone()).play_chance(rng)) != TERMINAL:
            return state.observation(next(player for player, legal in enumerate(state.choices(turn)) if legal))
    raise state.fault("is_terminal", "is true, and no player has moved in any of 1,000 games")
