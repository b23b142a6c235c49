"""Driving any environment that Sparring supports against a server."""

from __future__ import annotations

import contextlib
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np

from sparring.client.connection import Over, Unreachable
from sparring.client.episodes import DEFAULT_URL, Client, Episode
from sparring.envs import privileged
from sparring.envs.adapters.frame_writer import agent_places
from sparring.envs.catalog import open_env
from sparring.envs.contract import Env, EnvFactory, EnvSpec, Frame
from sparring.envs.external.description import Description
from sparring.errors import ConfigError
from sparring.ops.arrays import Array, Bools
from sparring.ops.seeding import named_seed, seeds_of


def drive(
    env: Any,
    url: str = DEFAULT_URL,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    token: str | None = None,
    patience: float = 300.0,
    **options: Any,
) -> list[dict[str, float]]:
    """Play `episodes` episodes, or until the server has been gone for `patience` seconds, and list their returns.

    `env` is a name, a class or function that is given the `options`, or an environment itself, which is left open.
    """
    returns: list[dict[str, float]] = []
    seed = secrets.randbits(63) if seed is None else seed
    with _opened(env, options) as factory, contextlib.closing(factory.make(range(1), None)) as batch:
        player, started = _EpisodePlayer(factory.spec, batch, seed), 0
        with Client(url, game=Description.of(factory.spec).model_dump(), token=token, patience=patience) as client:
            try:
                player.sends_history = client.about().get("needs_history", False)
                while len(returns) < (math.inf if episodes is None else episodes):
                    with contextlib.suppress(Over), client.start(seed=named_seed(seed, started) // 2) as episode:
                        started += 1
                        returns.append(player.play(episode))
            except Unreachable:
                if episodes is not None or not started:
                    raise
    return returns


@contextlib.contextmanager
def _opened(env: Any, options: Mapping[str, Any]) -> Iterator[EnvFactory]:
    is_instance = not isinstance(env, type) and hasattr(env, "step")
    with mock.patch.object(env, "close", create=True) if is_instance else contextlib.nullcontext():
        maker = (lambda: env) if is_instance else env
        factory = open_env(maker, options).source
        if factory.settled.get(privileged.SETTING) is False:
            # Whole observations are sent, and the server keeps from its actors what they may not see.
            factory = open_env(maker, {**options, privileged.SETTING: True}).source
        if factory.env_multiple > 1 or factory.engine == "external":
            raise ConfigError("`drive` plays one copy of an environment. Start a client for each copy.")
        yield factory


class _EpisodePlayer:
    """Plays one copy of an `Env`, and turns its frames into a client's reports."""

    def __init__(self, spec: EnvSpec, env: Env, seed: int) -> None:
        self._spec, self._env, self._seed, self._frame = spec, env, seed, Frame.allocate(spec, (1,), with_state=True)
        self._actions = [np.zeros((1, group.size, group.spaces.actions.size), np.float32) for group in spec.groups]
        self._places, self._is_at_start, self.sends_history = agent_places(spec), False, False
        self._moves: list[Any] = []

    def play(self, episode: Episode) -> dict[str, float]:
        frame, spec, returns = self._frame, self._spec, np.zeros(len(self._spec.agents))
        if not self._is_at_start:
            self._seed = named_seed(self._seed, "again")
            frame.clear()
            self._env.reset(seeds_of(self._seed, range(1)), frame)
        frame.clear_events()
        self._is_at_start, self._moves = False, []
        while not frame.ended[0]:
            if frame.acting.any():
                self._request_actions(episode)
            # If no agent acted, no report was sent, so the terminations are carried over to the next one.
            unreported = frame.terminated & ~frame.acting.any()
            frame.clear()
            self._env.step(self._actions, frame)
            frame.terminated |= unreported
            if frame.aborted[0]:
                raise Over
            returns += frame.reward[0]
            episode.reward({spec.agents[slot]: frame.reward[0, slot] for slot in np.flatnonzero(frame.reward[0])})
        self._is_at_start = True
        metrics = {name: values[np.isfinite(values)] for name, values in frame.info.items()}
        episode.end(
            *self._observations(frame.truncated, frame.final_observation, frame.final_mask),
            frame.final_state[0] if spec.state_size else None,
            timed_out=bool(frame.truncated.any()),
            terminated=self._flagged_agents(frame.terminated),
            info={name: float(values.mean()) for name, values in metrics.items() if values.size},
        )
        return dict(zip(spec.agents, returns.tolist(), strict=True))

    def _request_actions(self, episode: Episode) -> None:
        frame = self._frame
        observations, masks = self._observations(frame.acting, frame.observation, frame.mask)
        last, last_masks = self._observations(frame.truncated, frame.final_observation, frame.final_mask)
        actions = episode.act(
            observations | last,
            masks | last_masks,
            frame.state[0] if self._spec.state_size else None,
            terminated=self._flagged_agents(frame.terminated),
            truncated=self._flagged_agents(frame.truncated),
            history=self._history() if self.sends_history else None,
        )
        self._moves += actions.values()
        for agent, action in actions.items():
            _, group, position, spaces = self._places[agent]
            spaces.actions.encode(action, self._actions[group][0, position])

    def _history(self) -> Sequence[int]:
        """Only a game that keeps its own history knows the moves of chance."""
        (game,) = self._env.states(np.array([0])) or [None]
        return game.history() if callable(getattr(game, "history", None)) else self._moves

    def _flagged_agents(self, flags: Bools) -> list[str]:
        return [self._spec.agents[slot] for slot in np.flatnonzero(flags)]

    def _observations(
        self, flags: Bools, rows: Sequence[Array], masks: Sequence[Bools]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        observations, legal = {}, {}
        for agent in self._flagged_agents(flags):
            _, group, position, spaces = self._places[agent]
            observations[agent] = spaces.observations.decode(rows[group][0, position])
            mask = masks[group][0, position]
            # If no mask were sent, the server would look for one in the observation.
            if not mask.all() or (mask.size and isinstance(observations[agent], dict | tuple)):
                legal[agent] = mask.view(np.uint8)
        return observations, legal
