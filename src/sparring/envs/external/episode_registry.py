"""The open episodes, with their order of steps, retries and timeouts. Only the server's thread uses them."""

from __future__ import annotations

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from sparring.envs.adapters.env_adapter import TimeStep
from sparring.envs.contract import EnvSpec
from sparring.envs.external import messages
from sparring.envs.external.description import Description, Dict, Tuple
from sparring.envs.external.messages import About, Ending, Report, RequestError, Start
from sparring.envs.external.reader import INVALID, Reader

CONFLICT, GONE, FAILED, CROWDED, NOT_YET = 409, 410, 424, 429, 503
#: The longest that a request is held before its client is told to send it again.
_MAX_WAIT_SECONDS = 20.0
#: How many closed episodes are remembered, for their clients' retries.
_MAX_CLOSED_EPISODES = 4 * messages.MAX_OPEN_EPISODES
_MAX_SPACE_DEPTH = 32

#: Resolves to the actions, or to a `RequestError` if the episode cannot go on.
Answer = Future[dict[str, Any]]


class EpisodeHandler(Protocol):
    """The server's side of one episode."""

    def ask(self, timestep: TimeStep, history: Sequence[int] | None) -> Answer: ...

    def end(self, timestep: TimeStep) -> None: ...

    def leave(self, reason: str | None) -> None:
        """Abandon the episode. There is a `reason` unless its client asked for this."""


class ServerBackend(ABC):
    """Provides the actions that clients ask for, from either a training run or a finished strategy."""

    mode: ClassVar[Literal["train", "serve"]]
    #: This is None until a client has described the game.
    spec: EnvSpec | None
    #: Whether a report must have the episode's `history`.
    needs_history = False

    @abstractmethod
    def open_episode(self, start: Start, reader: Reader) -> EpisodeHandler: ...

    @abstractmethod
    def accept_game(self, game: EnvSpec) -> None:
        """Accept a client's description of the game, or raise a `RequestError`."""


@dataclass
class _Episode:
    reader: Reader
    handler: EpisodeHandler
    step: int = 0
    #: The last report that was accepted, and its answer.
    report: Report | None = None
    answer: Answer | None = None
    last_request_time: float = field(default_factory=time.monotonic)


class EpisodeRegistry:
    def __init__(self, backend: ServerBackend, timeout: float) -> None:
        """An episode is dropped once its client has been silent for `timeout` seconds."""
        self._backend, self.timeout = backend, timeout
        #: The open episodes, starting with the one whose client has been silent for longest.
        self._open = OrderedDict[str, _Episode]()
        #: For each closed episode, the step at which it ended, or else the reason why it was dropped.
        self._closed = OrderedDict[str, int | str]()
        self._info_names: set[str] = set()
        #: The last game that was accepted. It is compared as JSON text, so that the order of its keys counts.
        self._accepted_game = ""

    def about(self) -> About:
        return About(
            protocol=messages.VERSION,
            mode=self._backend.mode,
            game=self._backend.spec and Description.of(self._backend.spec),
            most_body_bytes=messages.MAX_BODY_BYTES,
            most_open_episodes=messages.MAX_OPEN_EPISODES,
            timeout_seconds=self.timeout,
            needs_history=self._backend.needs_history,
        )

    def start(self, start: Start) -> str:
        if start.game and _depth(start.game) > _MAX_SPACE_DEPTH:
            raise RequestError(INVALID, f"has spaces that are nested more than {_MAX_SPACE_DEPTH} deep", "game.agents")
        if start.game and (described := start.game.model_dump_json()) != self._accepted_game:
            try:
                spec = start.game.spec()
            except ValueError as error:
                path, _, problem = str(error).partition(": ")
                raise RequestError(INVALID, problem, f"game.{path}") from None
            self._backend.accept_game(spec)
            self._accepted_game = described
        if self._backend.spec is None:
            raise RequestError(INVALID, "is needed, since the run does not know the game's spaces yet", "game")
        name = start.episode or secrets.token_hex(16)
        if isinstance(outcome := self._closed.get(name), str):
            raise RequestError(GONE, f"this episode is over: {outcome}")
        if name in self._closed or (name in self._open and self._open[name].step):
            raise RequestError(CONFLICT, "has been used. Give each episode a new id", "episode")
        if name not in self._open:
            if len(self._open) >= messages.MAX_OPEN_EPISODES:
                raise RequestError(CROWDED, f"{len(self._open):,} episodes are open, which is the limit")
            reader = Reader(self._backend.spec)
            self._open[name] = _Episode(reader, self._backend.open_episode(start, reader))
        return name

    async def act(self, name: str, report: Report) -> dict[str, Any]:
        episode = self._find(name)
        if episode.answer is None or report.step != episode.step - 1:
            self._require_next(episode, report)
            episode.answer = episode.handler.ask(episode.reader.read(report), report.history)
            episode.step, episode.report = episode.step + 1, report
        elif report != episode.report:
            problem = f"is {report.step}, which came with another report. Count each new one"
            raise RequestError(CONFLICT, problem, "step")
        if not (answer := episode.answer).done():
            await _wait_for(answer, min(_MAX_WAIT_SECONDS, self.timeout / 2))
            self._find(name)
        if not answer.done():
            raise RequestError(NOT_YET, "the run is busy, and has kept this request. Send it again for its answer")
        if isinstance(error := answer.exception(), RequestError):
            self._close(name, str(error))
        return answer.result()

    def end(self, name: str, ending: Ending) -> None:
        if self._closed.get(name) == ending.step:
            return
        episode = self._find(name)
        self._require_next(episode, ending)
        if len(names := self._info_names | ending.info.keys()) > messages.MAX_INFO_NAMES:
            raise RequestError(INVALID, f"a run's episodes may have {messages.MAX_INFO_NAMES} names in all", "info")
        timestep, self._info_names = episode.reader.read(ending), names
        if episode.step:
            episode.handler.end(timestep)
        else:
            episode.handler.leave(None)
        self._close(name, ending.step)

    def abandon(self, name: str, reason: str | None = None) -> None:
        if name in self._open:
            self._open[name].handler.leave(reason)
            self._close(name, reason or "its client gave it up")

    def drop_silent_episodes(self) -> None:
        for name, episode in list(self._open.items()):
            if time.monotonic() - episode.last_request_time <= self.timeout:
                break
            self.abandon(name, f"its client was silent for {self.timeout:g} s")

    def _find(self, name: str) -> _Episode:
        if name not in self._open:
            reason = self._closed.get(name, "it was not started here, or the server has restarted")
            raise RequestError(GONE, f"this episode is over: {reason if isinstance(reason, str) else 'it was ended'}")
        self._open.move_to_end(name)
        self._open[name].last_request_time = time.monotonic()
        return self._open[name]

    def _require_next(self, episode: _Episode, report: Report) -> None:
        answer = episode.answer
        is_unanswered = answer is not None and (not answer.done() or answer.exception() is not None)
        if is_unanswered or report.step != episode.step:
            count = episode.step - is_unanswered
            problem = f"is {report.step}, but this episode has been given actions {count} times"
            raise RequestError(CONFLICT, problem, "step")

    def _close(self, name: str, outcome: int | str) -> None:
        self._open.pop(name, None)
        self._closed[name] = outcome
        if len(self._closed) > _MAX_CLOSED_EPISODES:
            self._closed.popitem(last=False)


def _depth(game: Description) -> int:
    depth, level = 0, [space for agent in game.agents.values() for space in (agent.observation, agent.action)]
    while level:
        children = (space.spaces for space in level if isinstance(space, Dict | Tuple))
        level = [part for parts in children for part in (parts.values() if isinstance(parts, dict) else parts)]
        depth += 1
    return depth


async def _wait_for(answer: Answer, seconds: float) -> None:
    loop, finished = asyncio.get_running_loop(), asyncio.Event()
    answer.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(finished.set))
    timer = loop.call_later(seconds, finished.set)
    await finished.wait()
    timer.cancel()
