"""Passing clients' episodes from the server's thread to the `Env`s that play them. A run's `Env`s share one backend."""

from __future__ import annotations

import threading
from collections import deque
from typing import ClassVar

from gymnasium.spaces import Dict, MultiDiscrete, Tuple

from sparring.envs.adapters.env_adapter import TimeStep
from sparring.envs.contract import EnvSpec, Spaces
from sparring.envs.external.episode_registry import CONFLICT, GONE, NOT_YET, Answer, ServerBackend
from sparring.envs.external.messages import RequestError, Start, resolve_token
from sparring.envs.external.reader import Reader
from sparring.envs.external.server import HTTPServer, ServerOptions
from sparring.envs.privileged import without_state
from sparring.envs.spaces import Space
from sparring.envs.teams import mismatch

_STOPPED = "the run has stopped"


class TrainingEpisode:
    """One client's episode. Its fields are guarded by the backend's condition variable, `changed`."""

    def __init__(self, backend: TrainingBackend, reader: Reader) -> None:
        self._backend, self.reader = backend, reader
        #: The time step that the client has reported and that no `Env` has read yet.
        self.unread: TimeStep | None = None
        self.answer: Answer | None = None
        self.dropped, self._drop_reason = False, _STOPPED
        #: Why the episode was dropped, if the cause was a fault.
        self.fault: str | None = None

    def ask(self, timestep: TimeStep, history: object = None) -> Answer:
        with self._backend.changed:
            if self.answer is None:
                self._backend.queue.append(self)
            self.answer = answer = Answer()
            if self.dropped or self._backend.stopped:
                self.drop(self._drop_reason)
            else:
                self.end(timestep)
            return answer

    def end(self, timestep: TimeStep) -> None:
        with self._backend.changed:
            self.unread = timestep
            self._backend.changed.notify_all()

    def leave(self, reason: str | None) -> None:
        with self._backend.changed:
            self.fault = None if self.dropped else reason
            self.drop(reason or "its client gave it up")

    def drop(self, reason: str) -> None:
        self.dropped, self._drop_reason = True, reason
        if self in self._backend.queue:
            self._backend.queue.remove(self)
        if self.is_waiting():
            assert self.answer
            self.answer.set_exception(RequestError(GONE, reason))
        self._backend.changed.notify_all()

    def is_waiting(self) -> bool:
        return bool(self.answer and not self.answer.done())

    def has_update(self) -> bool:
        return self.unread is not None or self.dropped


class TrainingBackend(ServerBackend):
    mode = "train"
    _open: ClassVar[dict[tuple[int, str, int], TrainingBackend]] = {}

    def __init__(self, spec: EnvSpec | None, options: ServerOptions) -> None:
        self.spec, self.changed = spec, threading.Condition()
        #: The game as the first client described it, if the run did not know it.
        self.described_spec: EnvSpec | None = None
        #: The episodes that wait for a free copy, and for each `Env` the episodes in its copies.
        self.queue: deque[TrainingEpisode] = deque()
        self.assigned: dict[object, dict[int, TrainingEpisode]] = {}
        self.stopped = False
        self.server = HTTPServer(self, options, resolve_token())

    @classmethod
    def register(cls, spec: EnvSpec, options: ServerOptions, env: object) -> TrainingBackend:
        """Register an `Env`, and return its backend. All `Env`s from one factory share a backend."""
        if (key := (id(spec), options.host, options.port)) not in cls._open:
            cls._open[key] = cls(spec, options)
            print(f"Listening for simulators at {cls._open[key].server.url}", flush=True)
        cls._open[key].assigned[env] = {}
        return cls._open[key]

    def unregister(self, env: object) -> None:
        """Unregister an `Env`. The server closes when the last one has left."""
        with self.changed:
            leaving, self.stopped = self.assigned.pop(env), not self.assigned
            for episode in [*leaving.values(), *(self.queue if self.stopped else ())]:
                episode.drop(_STOPPED)
        if self.stopped:
            TrainingBackend._open = {key: backend for key, backend in self._open.items() if backend is not self}
            self.server.close()

    def drop_waiting(self, reason: str) -> None:
        """Drop the episodes, in every `Env`, whose clients are waiting for actions."""
        for episodes in self.assigned.values():
            for episode in filter(TrainingEpisode.is_waiting, episodes.values()):
                episode.drop(reason)

    def open_episode(self, start: Start, reader: Reader) -> TrainingEpisode:
        if self.stopped:
            raise RequestError(NOT_YET, _STOPPED)
        return TrainingEpisode(self, reader)

    def accept_game(self, game: EnvSpec) -> None:
        if self.spec is None:
            with self.changed:
                self.described_spec = self.described_spec or game
                self.changed.notify_all()
            raise RequestError(NOT_YET, "the run is starting. Send this again")
        require_agents(self.spec, game)
        if game.spaces.keys() != self.spec.spaces.keys():
            raise RequestError(CONFLICT, f"should be the run's: {', '.join(self.spec.spaces)}", "game.agents")
        if not self.spec.observed_state and self.spec.state_size not in (0, game.state_size):
            problem = f"is {game.state_size}, but the run's is {self.spec.state_size}"
            raise RequestError(CONFLICT, problem, "game.state_size")


def require_agents(server_spec: EnvSpec, game: EnvSpec) -> None:
    """Check that a client's game has the server's agents, with the same spaces."""
    for agent, spaces in server_spec.spaces.items():
        if agent not in game.spaces:
            raise RequestError(CONFLICT, f"lacks '{agent}'", "game.agents")
        client, server = _comparable(game.spaces[agent]), _comparable(spaces)
        if reason := mismatch([client], [server], "yours", "the server's"):
            raise RequestError(CONFLICT, reason, f"game.agents.{agent}")


def _comparable(spaces: Spaces) -> Spaces:
    # An observation is read by its keys, but the order of an action's parts is that of its flat mask, and so matters.
    return Spaces(_normalized(without_state(spaces).observation, sort=True), _normalized(spaces.action, sort=False))


def _normalized(space: Space, sort: bool) -> Space:
    """Return a space as the protocol carries it, with text keys and flat MultiDiscrete parts."""
    if isinstance(space, Dict):
        keys = sorted(space.spaces, key=str) if sort else space.spaces
        return Dict([(str(key), _normalized(space[key], sort)) for key in keys])
    if isinstance(space, MultiDiscrete):
        return MultiDiscrete(space.nvec.ravel(), start=space.start.ravel())
    return Tuple([_normalized(child, sort) for child in space.spaces]) if isinstance(space, Tuple) else space
