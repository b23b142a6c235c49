"""The figures on a turn-based game's balance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sparring.reports import figures
from sparring.reports.figures import Section

_RESULTS = {"first": "the first player wins", "draw": "a draw", "other": "another player wins"}
#: Longer ranges of lengths are divided into this many bars.
_LENGTH_BARS = 12


def balance_section(balance: Mapping[str, Any] | None) -> Section:
    if not balance:
        return Section("Balance", [])
    games, shown = balance["games"], []
    if results := balance.get("results"):
        records = [
            {"name": _RESULTS[name], "value": x["mean"], "low": x["low"], "high": x["high"]}
            for name, x in results.items()
        ]
        shown.append(figures.intervals("results", "With 95% intervals.", records, "share of games", "name"))
    shown.append(figures.bars("game length", "In steps.", _length_shares(balance["lengths"], games), "share of games"))
    if openings := balance.get("openings"):
        shares = {", ".join(map(str, moves)): count / games for moves, count in openings}
        shown.append(
            figures.bars("commonest openings", "The first actions, by their numbers.", shares, "share of games")
        )
    note = (
        f"The final strategy played {games:,} games against itself. The first player's advantage in return is "
        f"{_with_interval(balance['advantage'])}, and a game's mean length is {_with_interval(balance['length'])}."
    )
    return Section("Balance", shown, note)


def _length_shares(lengths: list[list[int]], games: int) -> dict[str, float]:
    shortest, shares = lengths[0][0], dict[str, float]()
    width = (lengths[-1][0] - shortest) // _LENGTH_BARS + 1
    for length, count in lengths:
        first = length - (length - shortest) % width
        name = str(first) if width == 1 else f"{first} to {first + width - 1}"
        shares[name] = shares.get(name, 0) + count / games
    return shares


def _with_interval(estimate: Mapping[str, Any]) -> str:
    interval = "" if estimate["low"] is None else f" ({estimate['low']:z.3g} to {estimate['high']:z.3g})"
    return f"{estimate['mean']:z.3g}{interval}"
