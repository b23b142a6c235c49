"""Playing episodes against a server, in plain dicts keyed by agent."""

from __future__ import annotations

import contextlib
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from sparring.client.connection import Connection, Refused
from sparring.envs.external.description import spaces_to_json
from sparring.envs.external.messages import DEFAULT_PORT
from sparring.envs.user_objects import by_name
from sparring.errors import Error

DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
_ALL = "__all__"


class Client:
    """A connection for one thread. It retries each request for `patience` seconds, so it survives a server's restart.

    `game` holds `agents`, each with an `observation` and an `action` space, and perhaps `state_size`, `turn_based`,
    `teams` and `constant_sum`. It is needed if the run's settings do not describe the game.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        game: Mapping[str, Any] | None = None,
        token: str | None = None,
        patience: float = 300.0,
    ) -> None:
        self._connection, self._game = Connection(url, token, patience), game and spaces_to_json(game)

    def about(self) -> dict[str, Any]:
        """Return the server's `protocol`, `mode`, `game` and limits."""
        return self._connection.request("GET", "")

    def start(self, *, seed: int | None = None, greedy: bool = False) -> Episode:
        """Start an episode. `seed` and `greedy` matter only to `serve`."""
        start = {"episode": secrets.token_hex(16), "game": self._game, "seed": seed, "greedy": greedy}
        return Episode(self._connection, self._connection.request("POST", "/episodes", start)["episode"])

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Episode:
    """One episode, on which any call may raise `Over`. A `with` block that leaves it open abandons it."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._path = connection, f"/episodes/{name}"
        self._step, self._ended, self._rewards = 0, False, Counter[str]()

    def act(
        self,
        observations: Mapping[Any, Any],
        masks: Mapping[Any, Any] | None = None,
        state: Any = None,
        *,
        terminated: Iterable[Any] = (),
        truncated: Iterable[Any] = (),
        history: Iterable[int] | None = None,
    ) -> dict[Any, Any]:
        """Return an action for each agent in `observations` that has not just left. Arrays come back as lists.

        A served strategy that searches needs the `history`: all of the episode's actions so far, with chance's.
        """
        fields = {} if history is None else {"history": list(history)}
        actions = self._report("act", observations, masks, state, terminated, truncated, **fields)["actions"]
        self._step += 1
        return {agent: actions[str(agent)] for agent in observations if str(agent) in actions}

    def reward(self, rewards: Mapping[Any, float]) -> None:
        """Add to the agents' rewards, which are sent with the next report. A refusal discards only the faulty ones."""
        self._rewards.update({str(agent): float(reward) for agent, reward in rewards.items()})

    def end(
        self,
        observations: Mapping[Any, Any] | None = None,
        masks: Mapping[Any, Any] | None = None,
        state: Any = None,
        *,
        timed_out: bool = False,
        terminated: Iterable[Any] = (),
        info: Mapping[str, float] | None = None,
    ) -> None:
        """End the episode. At a time limit, pass `timed_out` and the last observations. `info` adds to the metrics."""
        # RLlib's flags end the episode under `__all__`, and termination takes precedence over a time limit.
        timed_out = timed_out and not (isinstance(terminated, Mapping) and terminated.get(_ALL))
        self._report("end", observations, masks, state, terminated, (), timed_out=bool(timed_out), info=info or {})
        self._ended = True

    def abandon(self) -> None:
        """Abandon the episode, which then has no result."""
        with contextlib.suppress(Error):
            self._connection.request("DELETE", self._path, retry=False)
        self._ended = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._ended:
            self.abandon()

    def _report(
        self, route: str, observations: Any, masks: Any, state: Any, terminated: Any, truncated: Any, **fields: Any
    ) -> Any:
        report = {
            "step": self._step,
            "observations": by_name(observations),
            "masks": by_name(masks),
            "state": None if state is None else np.ravel(state),
            "rewards": self._rewards,
            "terminated": _flagged(terminated),
            "truncated": _flagged(truncated),
        }
        try:
            answer = self._connection.request("POST", f"{self._path}/{route}", report | fields)
        except Refused as error:
            for agent in [name for name in self._rewards if error.field in ("rewards", f"rewards.{name}")]:
                del self._rewards[agent]
            raise
        self._rewards.clear()
        return answer


def _flagged(agents: Iterable[Any]) -> list[str]:
    """Return the names in a list of agents, or the flagged names in a dict of flags."""
    return [str(agent) for agent in agents if not isinstance(agents, Mapping) or (agents[agent] and agent != _ALL)]
