"""OpenSpiel's games in words. A player's view is made only from what the game says that this player knows."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import pyspiel

from sparring.envs.spectator import Spectator


def spectator_of(game: Any, state: Callable[[], Any]) -> Spectator:
    kind = game.get_type()
    open_play = kind.information == pyspiel.GameType.Information.PERFECT_INFORMATION
    reword = _REWORDINGS.get(kind.short_name, str)
    if reword is _leduc and game.get_parameters() != pyspiel.load_game(kind.short_name).get_parameters():
        reword = str  # it has another deck

    def render_for(agent: str) -> str | None:
        if open_play:
            return reword(str(state()))
        if kind.provides_information_state_string:
            return reword(state().information_state_string(_player(agent)))
        return state().observation_string(_player(agent)) if kind.provides_observation_string else None

    return Spectator(
        lambda: reword(str(state())) if open_play else str(state()),
        render_for,
        lambda agent, action: state().action_to_string(_player(agent), action),
        open_play,
        sees_endings=True,
    )


def _player(agent: str) -> int:
    return int(agent.removeprefix("player_"))


def _numbered_columns(board: str) -> str:
    rows = board.split()
    return "\n".join(" ".join(row) for row in [*rows, [str(column % 10) for column in range(len(rows[0]))]])


def _leduc(known: str) -> str:
    """The game gives its cards and bets as numbers."""
    fields = dict(re.findall(r"\[(\w+): ([^\]]*)\]", known))
    if not {"Private", "Round1", "Round2"} <= fields.keys():
        return known
    lines = [f"your card    {_card(fields['Private'])}"]
    lines += [f"public card  {_card(fields['Public'])}"] if "Public" in fields else []
    for number in (1, 2):
        bets = [("Fold", "Call", "Raise")[int(own)] for own in fields[f"Round{number}"].split()]
        lines += [f"round {number}      {', '.join(bets)}"] if bets else []
    return "\n".join([*lines, f"pot          {fields['Pot']}"])


def _card(number: str) -> str:
    """There are two of each rank."""
    return "JQK"[int(number) // 2]


#: For games that are hard to read as they write themselves.
_REWORDINGS: dict[str, Callable[[str], str]] = {"connect_four": _numbered_columns, "leduc_poker": _leduc}
