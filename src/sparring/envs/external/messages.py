"""Version 1 of the protocol: what each request and answer holds, and the limits."""

from __future__ import annotations

import json
import os
from typing import Annotated, Any, Literal

import pydantic

from sparring.envs.external.base_message import Message
from sparring.envs.external.description import Description, Name

VERSION = 1
DEFAULT_PORT = 8765
#: The variable in which both ends look for the token. It is not a setting, since settings are saved with a run.
TOKEN_VARIABLE = "SPARRING_TOKEN"
MAX_BODY_BYTES = 2**24
MAX_OPEN_EPISODES = 4096
#: The square of a larger number would soon overflow in a loss.
MAX_MAGNITUDE = 1e9
#: The limit on the number of distinct names in the `info` of all of a run's episodes.
MAX_INFO_NAMES = 64
MAX_HISTORY = 100_000

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
Number = Annotated[float, pydantic.Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE, allow_inf_nan=False)]


class RequestError(Exception):
    """A request was refused and changed nothing. The status says why, and whether to send it again."""

    def __init__(self, status: int, problem: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.status, self.field = status, field


class Start(Message):
    episode: str | None = pydantic.Field(
        None,
        pattern=ID_PATTERN,
        description="A new id that you choose, which makes a retry safe. The default is random.",
    )
    game: Description | None = pydantic.Field(None, description="It is needed only if the server has none yet.")
    seed: int | None = pydantic.Field(None, ge=0, lt=2**63, description="It makes `serve` repeat its random draws.")
    greedy: bool = pydantic.Field(False, description="Whether `serve` takes the most likely actions.")


class Report(Message):
    step: int = pydantic.Field(ge=0, description="How often this episode has been given actions.")
    observations: dict[str, Any] = pydantic.Field({}, description="Those of the acting and the truncated agents.")
    masks: dict[str, Any] = pydantic.Field({}, description="1 for each legal choice. By default all are legal.")
    state: list[Number] | None = pydantic.Field(None, description="The global state, if the game has one.")
    rewards: dict[str, Number] = pydantic.Field({}, description="What each agent has earned since the last request.")
    terminated: list[str] = pydantic.Field([], description="The agents that have just left the game.")
    truncated: list[str] = pydantic.Field([], description="The agents that a limit has just cut off.")
    history: list[int] | None = pydantic.Field(
        None, max_length=MAX_HISTORY, description="For a strategy that searches: all actions so far, with chance's."
    )


class Ending(Report):
    timed_out: bool = pydantic.Field(False, description="A limit ended the episode, and all who are left are cut off.")
    info: dict[Name, Number] = pydantic.Field({}, description="The episode's metrics, such as its goals.")


class About(Message):
    protocol: int
    mode: Literal["train", "serve"]
    game: Description | None = None
    most_body_bytes: int
    most_open_episodes: int
    timeout_seconds: float
    needs_history: bool = False


class Started(Message):
    episode: str


class Actions(Message):
    actions: dict[str, Any]


class Problem(Message):
    error: str
    field: str | None = None


def resolve_token(token: str | None = None) -> str | None:
    """Return the token, without any whitespace that a file left around it, since a header cannot carry that."""
    return (token or os.environ.get(TOKEN_VARIABLE, "")).strip() or None


def to_json(value: Any) -> bytes:
    """Encode a value as JSON, with arrays as lists."""
    return json.dumps(value, default=_to_list, separators=(",", ":")).encode()


def _to_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"{value!r:.80} cannot be sent as JSON")
    return value.tolist()
