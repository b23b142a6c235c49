"""A person at the terminal, in one seat of a game."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.actions import ActionCodec
from sparring.ops.arrays import Bools
from sparring.playback.episode_stepper import EpisodeStepper, indented

#: With its label, the list of moves then fits a terminal of 80 columns.
_MENU_WIDTH = 72
#: If there are more moves than this, their numbers are left out, so that the board stays on the screen.
_MAX_NUMBERED = 60


class HumanQuit(Exception):
    """The person has quit."""


class HumanPlayer:
    def __init__(
        self, stepper: EpisodeStepper, agent: str, codec: ActionCodec, hint: Callable[[Any, Bools], str]
    ) -> None:
        self._stepper, self._agent, self._codec, self._hint = stepper, agent, codec, hint

    def act(self, observation: Any, legal: Bools, state: Any = None) -> Any:
        print_view(self._stepper.view(self._agent))
        if isinstance(self._codec.space, spaces.Discrete):
            actions = [self._codec.decode(row) for row in np.argwhere(legal).astype(np.float32)]
            return self._ask_discrete(actions, lambda: self._hint(observation, legal))
        return self._ask_vector(legal)

    def _ask_discrete(self, actions: list[int], hint: Callable[[], str]) -> int:
        names = {action: self._stepper.action_name(self._agent, action) for action in actions}
        numbers = {action: str(action) for action in actions}
        print(_menu(names))
        while True:
            answer = _ask("Your move")
            # An exact match comes first, since b4 and B4 are different moves in chess.
            for normalize in (str, str.lower):
                for labels in (numbers, names):
                    matches = [action for action, label in labels.items() if normalize(label) == normalize(answer)]
                    if len(matches) == 1:
                        return matches[0]
            if answer.lower() == "q":
                raise HumanQuit
            if answer.lower() in ("?", "hint"):
                print(hint())
            else:
                print(f"{answer!r} is not one of these moves. Give a move's number or name, or q to quit.")

    def _ask_vector(self, legal: Bools) -> Any:
        """Ask for an action that is made of several numbers."""
        codec = self._codec
        parts = [" or ".join(map(str, np.flatnonzero(legal[first:end]))) for first, end in pairwise(codec.head.edges)]
        parts += [f"from {low:g} to {high:g}" for low, high in zip(codec.low, codec.high, strict=True)]
        print(f"A move is {len(parts)} number{'s' * (len(parts) > 1)}: {'; '.join(parts)}.")
        while (answer := _ask("Your move")).lower() != "q":
            try:
                row = np.array(re.split(r"[\s,;]+", answer), np.float32).reshape(1, codec.size)
            except ValueError:
                row = np.full((1, codec.size), np.nan, np.float32)
            is_whole = np.isfinite(row).all() and not (row[:, : codec.parts] % 1).any()
            if is_whole and codec.allows(legal[None], row) and (codec.clip(row) == row).all():
                return codec.decode(row[0])
            print(f"{answer!r} is not such a move. Give the numbers with spaces between them, or q to quit.")
        raise HumanQuit


def print_view(view: str | None) -> None:
    print(f"\n{indented(view)}\n" if view else "")


def _menu(names: Mapping[int, str]) -> str:
    """List the moves on one line, or in columns if they need several."""
    items = [str(action) if name == str(action) else f"{action}) {name}" for action, name in names.items()]
    distinct_names = {name.lower() for name in names.values() if not name.isdigit()}
    if len(distinct_names) == len(names) > _MAX_NUMBERED:
        items = list(names.values())
    if len(line := "   ".join(items)) <= _MENU_WIDTH:
        return f"Moves: {line}"
    width = max(map(len, items)) + 2
    per_row = max(1, _MENU_WIDTH // width)
    rows = [items[first : first + per_row] for first in range(0, len(items), per_row)]
    return "Moves: " + "\n       ".join("".join(item.ljust(width) for item in row).rstrip() for row in rows)


def _ask(question: str) -> str:
    try:
        answer = input(f"{question}: ").strip()
    except EOFError:
        print()
        raise HumanQuit from None
    except UnicodeDecodeError as error:
        answer = error.object.decode(errors="replace").strip()
    if not sys.stdin.isatty():  # only a terminal echoes what was typed
        print(answer)
    if answer.lower() in ("quit", "exit"):
        raise HumanQuit
    return answer
