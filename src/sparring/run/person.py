"""A person at the terminal, in one seat of a game."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.actions import ActionCodec
from sparring.ops.arrays import Bools
from sparring.run.exhibition import Exhibition

#: A grid with up to this many planes of zeros and ones is drawn as a board.
_PIECES = "xo+*"


class Left(Exception):
    """The person has quit."""


class Person:
    def __init__(self, exhibition: Exhibition, agent: str, codec: ActionCodec) -> None:
        self._exhibition, self._agent, self._codec = exhibition, agent, codec

    def act(self, observation: Any, legal: Bools) -> Any:
        view = self._exhibition.spectator.render_for(self._agent)
        show(as_text(observation) if view is None else str(view))
        if isinstance(self._codec.space, spaces.Discrete):
            return self._choose([self._codec.decode(row) for row in np.argwhere(legal).astype(np.float32)])
        return self._spell_out(legal)

    def _choose(self, actions: list[int]) -> int:
        names = {action: self._exhibition.name(self._agent, action) for action in actions}
        menu = [str(action) if name == str(action) else f"{action})\xa0{name}" for action, name in names.items()]
        print(
            textwrap.fill("   ".join(menu), 100, initial_indent="Moves: ", subsequent_indent=" " * 7).replace(
                "\xa0", " "
            )
        )
        while True:
            answer = _ask("Your move")
            # In chess, b4 and B4 would be different moves.
            for same in (str, str.lower):
                for labels in ({action: str(action) for action in actions}, names):
                    if len(found := [action for action, own in labels.items() if same(own) == same(answer)]) == 1:
                        return found[0]
            if answer.lower() == "q":
                raise Left
            print(f"{answer!r} is not one of these moves. Give its number or its name, or q to quit.")

    def _spell_out(self, legal: Bools) -> Any:
        """An action of several numbers."""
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
        raise Left


def show(text: str) -> None:
    print(f"\n{textwrap.indent(text.strip(chr(10)), '    ')}\n")


def as_text(observation: Any) -> str:
    """For a game that has no words for what an agent sees."""
    if isinstance(observation, Mapping | tuple):
        parts = dict(observation if isinstance(observation, Mapping) else enumerate(observation))
        shown = {str(key): as_text(own) for key, own in parts.items() if key != "action_mask"}
        lines = [f"{key}:\n{own}" if "\n" in own else f"{key}: {own}" for key, own in shown.items()]
        return "\n".join(lines if len(shown) > 1 else shown.values())
    values = np.asarray(observation)
    if (
        values.ndim == 3
        and values.shape[2] <= len(_PIECES)
        and np.isin(values, (0, 1)).all()
        and values.sum(2).max() < 2
    ):
        cells = np.where(values.any(axis=2), np.array(list(_PIECES))[values.argmax(axis=2)], ".")
        return "\n".join(map(" ".join, cells))
    return np.array2string(values, 100, formatter={"float_kind": "{:.3g}".format}, threshold=2000)


def _ask(question: str) -> str:
    try:
        answer = input(f"{question}: ").strip()
    except (EOFError, KeyboardInterrupt):
        print()
        raise Left from None
    if not sys.stdin.isatty():
        print(answer)
    if answer.lower() in ("quit", "exit"):
        raise Left
    return answer
