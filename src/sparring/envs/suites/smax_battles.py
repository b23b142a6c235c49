"""SMAX on the batched contract: one compiled function steps a block of battles, and resets those that end."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from sparring import clock
from sparring.envs.canvas import SIDES, Canvas
from sparring.envs.contract import Env, EnvSpec, Frame
from sparring.envs.renderer import Renderer
from sparring.envs.suites.packages import require
from sparring.ops.arrays import Array, Bools, Floats, Seeds
from sparring.options import Options, option

#: JAX compiles for each shape, which is slow. So any number of copies is stepped in blocks of this many.
BLOCK = 32


class Rules(Options):
    opponent: Literal["builtin", "none"] | None = option("builtin", "Who plays the enemy; none makes it a team.")
    attack_mode: Literal["closest", "random"] = option("closest", "How the scripted enemy picks a target.")
    enemy_shoots: bool = option(True, "Whether the scripted enemy attacks.")
    see_enemy_actions: bool = option(True, "Whether a unit sees its foes' last actions.")
    walls_cause_death: bool = option(True, "Whether a unit that touches the map's edge dies.")
    won_battle_bonus: float = option(1.0, "The reward for a win.")
    use_self_play_reward: bool = option(False, "Pay nothing for damage, and take the bonus from the loser.")
    max_steps: int = option(100, "A battle is truncated one step after this.", ge=1, lt=2**31 - 1)

    @property
    def scripted(self) -> bool:
        return self.opponent == "builtin"


class View(NamedTuple):
    observations: list[Array]  # for each side that has agents, [env, unit, feature]
    masks: list[Array]  # for each side that has agents, [env, unit, choice]
    state: Floats  # [env, feature]


class Events(NamedTuple):
    reward: Floats  # [env, agent]
    alive: Bools  # [env, side]: whether the side has a unit left
    ended: Bools  # [env]
    truncated: Bools  # [env]


@functools.cache
def libraries() -> tuple[Any, Any]:
    """Import JAX and SMAX. Unless the user says otherwise, JAX uses one CPU thread and caches what it compiles."""
    import platformdirs

    os.environ.setdefault("PJRT_NPROC", "1")
    # JAX would otherwise take three quarters of the memory of a GPU that it shares with the learners.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with clock.starting_up():
        jax = require("jax", "smax")
        if not jax.config.jax_platforms:
            _choose_platforms(jax)
        if not jax.config.jax_compilation_cache_dir:
            jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("sparring") / "jax"))
        return jax, require("jaxmarl.environments.smax", "smax")


def _choose_platforms(jax: Any) -> None:
    """The first platform is JAX's default, so it computes on a GPU only for a job that runs there."""
    if any("cuda" in plugin.name for plugin in importlib.metadata.entry_points(group="jax_plugins")):
        jax.config.update("jax_platforms", "cpu,cuda")
        with contextlib.suppress(RuntimeError):
            jax.devices("cuda")
            return
    jax.config.update("jax_platforms", "cpu")


def jaxmarl_env(scenario: str, rules: Rules) -> Any:
    _, smax = libraries()
    left_out = {"opponent"} if rules.scripted else {"opponent", "attack_mode", "enemy_shoots"}
    make = smax.HeuristicEnemySMAX if rules.scripted else smax.SMAX
    return make(scenario=smax.map_name_to_scenario(scenario), **rules.model_dump(exclude=left_out))


@functools.cache
def compiled(scenario: str, rules: Rules, size: int = BLOCK, device: Any = None) -> tuple[Any, list[Array], Any]:
    """Compile `advance`, and return it with a blank block and the tree structure of a battle's state.

    A block is a list of arrays: the random keys of `size` copies, and then the leaves of their states.
    """
    (jax, _), game = libraries(), jaxmarl_env(scenario, rules)
    jnp, allies = jax.numpy, game.num_allies
    sides = [side for side in (game.agents[:allies], game.agents[allies:]) if side]

    def view(battle: Any) -> View:
        parts = game.get_obs(battle), game.get_avail_actions(battle)
        observations, masks = ([jnp.stack([part[unit] for unit in side]) for side in sides] for part in parts)
        return View(observations, masks, game.get_world_state(battle))

    def play(key: Any, battle: Any, actions: Any, limit: Any) -> tuple[Any, Any, Any, Events]:
        key, for_step, for_reset = jax.random.split(key, 3)
        # Unlike `step`, this does not reset, and so keeps the final state of a battle.
        _, after, rewards, done, _ = game.step_env(for_step, battle, dict(zip(game.agents, actions, strict=True)))
        state = after.state if rules.scripted else after
        alive = jnp.stack([state.unit_alive[:allies].any(), state.unit_alive[allies:].any()])
        ended = done["__all__"] | (state.step >= limit)
        events = Events(jnp.stack([rewards[agent] for agent in game.agents]), alive, ended, ended & alive.all())
        return key, after, game.reset(for_reset)[1], events

    def advance(block: list[Any], actions: Any, limit: Any) -> tuple[list[Any], Events, View, View]:
        battles = layout.unflatten(block[1:])
        keys, after, fresh, events = jax.vmap(play, (0, 0, 0, None))(block[0], battles, actions, limit)
        leaves = zip(jax.tree.leaves(fresh), jax.tree.leaves(after), strict=True)
        next_leaves = [jax.vmap(jnp.where)(events.ended, new, old) for new, old in leaves]
        now = jax.vmap(view)(layout.unflatten(next_leaves))
        # Views are much of a step's cost, and the final one is needed only when a battle is truncated. But on a GPU,
        # a branch would wait for its condition to reach the host.
        final = functools.partial(jax.vmap(view), after)
        last = final() if device else jax.lax.cond(events.truncated.any(), final, lambda: now)
        return [keys, *next_leaves], events, now, last

    with clock.starting_up():
        key = np.zeros(2, np.uint32)
        shapes, layout = jax.tree.flatten(jax.eval_shape(game.reset, key)[1])
        blank = [np.zeros((size, *leaf.shape), leaf.dtype) for leaf in (key, *shapes)]
        arguments = blank, np.zeros((size, len(game.agents)), np.int32), np.int32(0)
        lowered = jax.jit(advance).lower(*(jax.device_put(arguments, device) if device else arguments))
        return lowered.compile(), blank, layout


class SMAXEnv(Env):
    """As in JaxMARL's baselines, a dead unit goes on playing its one legal action, and shares the reward."""

    def __init__(self, spec: EnvSpec, scenario: str, rules: Rules, num_envs: int, time_limit: int | None) -> None:
        self._num_envs, self._limit = num_envs, np.int32(min(time_limit or 2**31, rules.max_steps + 1))
        self._advance, self._blank, self._layout = compiled(scenario, rules)
        self._game = functools.cache(functools.partial(jaxmarl_env, scenario, rules))
        self._team_index = np.array([agent.startswith("enemy") for agent in spec.agents], int)
        self._actions = np.zeros((-(-num_envs // BLOCK), BLOCK, len(spec.agents)), np.int32)
        self._blocks: list[list[Any]] = []

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        keys = np.zeros((len(self._actions) * BLOCK, 2), np.uint32)
        keys[: self._num_envs] = np.stack(np.divmod(seeds, np.uint64(2**32)), axis=1)
        # In a blank battle nobody is alive, so its first step ends it. That spares compiling a reset.
        self._blocks = [[block_keys, *self._blank[1:]] for block_keys in keys.reshape(-1, BLOCK, 2)]
        self._step_blocks(frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        self._actions.reshape(-1, len(self._team_index))[: self._num_envs] = np.concatenate(actions, axis=1)[..., 0]
        events = self._step_blocks(frame)
        frame.reward[:], frame.ended[:] = events.reward, events.ended
        frame.truncated[:], frame.terminated[:] = events.truncated[:, None], (events.ended & ~events.truncated)[:, None]
        if events.ended.any():
            # [env, agent]: 1 for a win and -1 for a loss. It is 0 if both sides are alive, or both are dead.
            lead = events.alive[:, self._team_index].astype(np.float32) - events.alive[:, 1 - self._team_index]
            frame.info["battle_won"] = np.where(events.ended[:, None], lead > 0, np.nan)
            if self._team_index.any():
                frame.outcome[events.ended] = lead[events.ended]

    def renderer(self) -> Renderer:
        return Renderer(self._render, pace=4)

    def _render(self) -> Array:
        """Draw the first battle, with a health bar over each unit."""
        (jax, _), game = libraries(), self._game()
        first = [np.asarray(leaf)[0] for leaf in self._blocks[0][1:]]
        battle = jax.tree.unflatten(self._layout, first)
        state, canvas = getattr(battle, "state", battle), Canvas((0, 0), (game.map_width, game.map_height))
        radii, healths = np.asarray(game.unit_type_radiuses), np.asarray(game.unit_type_health)
        for unit in np.flatnonzero(state.unit_alive):
            (x, y), kind = state.unit_positions[unit], int(state.unit_types[unit])
            canvas.disc((x, y), radii[kind], SIDES[int(state.unit_teams[unit])], "white")
            left, above = x - 0.6, y + radii[kind] + 0.2
            canvas.line([(left, above), (left + 1.2 * state.unit_health[unit] / healths[kind], above)], SIDES[2], 0.15)
        return canvas.picture()

    def save(self) -> dict[str, Any] | None:
        stacked = map(np.stack, zip(*self._blocks, strict=True))
        return {str(index): leaf for index, leaf in enumerate(stacked)} or None

    def restore(self, state: dict[str, Any]) -> None:
        leaves = [np.array(state[str(index)]) for index in range(len(self._blank))]
        self._blocks = [list(block) for block in zip(*leaves, strict=True)]

    def _step_blocks(self, frame: Frame) -> Events:
        block_events = []
        for index, actions in enumerate(self._actions):
            self._blocks[index], events, now, last = self._advance(self._blocks[index], actions, self._limit)
            block_events.append([np.asarray(part) for part in events])
            rows = slice(index * BLOCK, (index + 1) * BLOCK)
            _write(now, rows, frame.observation, frame.mask, frame.state)
            if np.asarray(events.truncated).any():
                _write(last, rows, frame.final_observation, frame.final_mask, frame.final_state)
        frame.acting[:] = frame.alive[:] = True
        return Events(*(np.concatenate(parts)[: self._num_envs] for parts in zip(*block_events, strict=True)))


def _write(view: View, rows: slice, observations: Sequence[Array], masks: Sequence[Bools], state: Floats) -> None:
    used = len(state[rows])
    for sides, groups in ((view.observations, observations), (view.masks, masks)):
        # Sides of one size are alike, and so one group.
        parts = [np.concatenate(sides, axis=1)] if len(sides) > len(groups) else sides
        for part, group in zip(parts, groups, strict=True):
            group[rows] = np.asarray(part)[:used]
    if state.shape[1]:
        state[rows] = np.asarray(view.state)[:used]
