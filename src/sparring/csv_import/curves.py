"""A sheet as learning curves, such as those of a paper, or those that `report --figures` saved."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparring.csv_import.cells import HEADER_ROWS, Cell, Row, Sheet, folded, folded_texts, usual_width
from sparring.csv_import.joined import repeating, rows_under, sections
from sparring.errors import ConfigError
from sparring.games.tables import Floats

_AXES = {
    "steps": r"((total|training|env|environment|global) )?(time ?)?steps?( count)?|t env",
    "episodes": r"((total|training) )?episodes?",
    "seconds": r"seconds|time s",
    "iteration": r"iterations?",
    "x": r"x",
}
#: A column has the first role that matches its whole heading. Any other column holds a curve.
_ROLES = {
    **_AXES,
    "series": r"series|name|label|algorithm|method|learner",
    "task": r"task|env|environment|game|scenario|map",
    "low": r"(.+ )?(low|lower|min)( bound)?",
    "high": r"(.+ )?(high|upper|max)( bound)?",
    "spread": r"(.+ )?(std|stdev|std dev|sd|se|sem|stderr|err|error|ci|ci95|(standard )?deviation)",
    "seed": r"seed|run",
    "ignored": r"wall time|",
}
#: These headings do not name a curve.
_NAMELESS = {"value", "y", "mean", "median", "average", "score"}
_ADVICE = "A curve needs a column headed steps, episodes, seconds or iteration, in plain numbers, and one of values."


class Curve(NamedTuple):
    file: Path
    #: The name and the task that the file gives it, which may be empty.
    series: str
    task: str
    #: The heading of its values, unless that says nothing.
    heading: str
    #: `[point]`, for each axis that the file has. The axis `x` is whichever the figure is drawn against.
    positions: dict[str, Floats]
    #: `[point, (value, low, high)]`, with NaN where there is no band.
    values: Floats


def read_curves(path: Path, decimal: str | None) -> list[Curve]:
    sheet = Sheet.read(path, decimal)
    header, rows = _table(sheet)
    columns: dict[str, list[Cell]] = {}
    for cell in header:
        role = next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words_of(cell.text))), "value")
        # A column of remarks is no curve.
        is_text = role == "value" and not any(re.match(r"\W*\d", row[cell.column].text) for row in rows)
        columns.setdefault("ignored" if is_text else role, []).append(cell)
    _require_layout(sheet, header, columns)

    numeric = [cell.column for role in (*_AXES, "value", "low", "high", "spread") for cell in columns.get(role, [])]
    table = np.full((len(rows), len(header)), np.nan)
    table[:, numeric] = np.reshape(sheet.numbers([row[n] for row in rows for n in numeric]), (len(rows), -1))
    owners = list(zip(_names(rows, columns, "series"), _names(rows, columns, "task"), strict=True))
    curves = [
        Curve(path, series, task, *curve)
        for series, task in dict.fromkeys(owners)
        for curve in _curves(table[[owner == (series, task) for owner in owners]], columns)
    ]
    if not curves:
        raise ConfigError(f"{sheet.label} has no row with both a position and a value. {_ADVICE}")
    for curve in curves:
        _require_one_pass(sheet, curve)
    return curves


def words_of(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.lower()))


def _table(sheet: Sheet) -> tuple[Row, list[Row]]:
    """Return the header, and the rows under it. Two columns of numbers need none."""
    if all(cell.numeric for cell in sheet.rows[0]) and usual_width(sheet.rows) == 2:
        return [Cell(0, 0, "x"), Cell(0, 1, "y")], sheet.squared(sheet.rows, 2)
    for start, row in enumerate(sheet.rows[:HEADER_ROWS]):
        if any(re.fullmatch("|".join(_AXES.values()), words_of(cell.text)) for cell in row):
            if rows := rows_under(row, sheet, sections(sheet, start, repeating(row))):
                return row, rows
            raise ConfigError(f"{sheet.label} has headings, but no rows below them.")
    raise sheet.refuse(sheet.rows[0][0], f"begins no header that names an axis. {_ADVICE}")


def _require_layout(sheet: Sheet, header: Row, columns: dict[str, list[Cell]]) -> None:
    if "value" not in columns:
        raise ConfigError(f"{sheet.label} has no column of values. {_ADVICE}")
    if "seed" in columns:
        raise sheet.refuse(columns["seed"][0], "divides the rows among runs. Give their mean, or head it series.")
    for role, cells in columns.items():
        if role not in ("value", "ignored") and len(cells) > 1:
            raise sheet.refuse(cells[1], f"means the same as {cells[0]}. Give each curve a file, or a column series.")
        if role in ("low", "high", "spread") and len(columns["value"]) > 1:
            raise sheet.refuse(cells[0], "could be the band of several columns. Give each curve a file of its own.")
    if ("low" in columns) != ("high" in columns):
        raise sheet.refuse((columns.get("low") or columns["high"])[0], "is one end of a band. Give both low and high.")


def _require_one_pass(sheet: Sheet, curve: Curve) -> None:
    """Refuse several curves without their names: one after another, or with their rows in turn."""
    points = np.column_stack([*curve.positions.values(), curve.values[:, 0]])
    first_values: dict[tuple[float, ...], float] = {}
    doubled, goes_back, previous = [], False, None
    for *coordinates, value in points[np.isfinite(points).all(axis=1)].tolist():
        position = tuple(coordinates)
        if first_values.setdefault(position, value) != value:
            doubled.append(position)
            goes_back |= position != previous
        previous = position
    # One curve may be measured twice at a few positions, such as its last.
    if goes_back or len(set(doubled)) > max(1, len(first_values) / 2):
        raise ConfigError(
            f"{sheet.label} has two values at {next(iter(curve.positions))} {doubled[0][0]:g}. "
            "If it holds several curves, name each in a column headed series."
        )


def _names(rows: Sequence[Row], columns: dict[str, list[Cell]], role: str) -> list[str]:
    """Each row's series or task. Spellings that differ only in case or spacing are one, unless they share a point."""
    if role not in columns:
        return [""] * len(rows)
    names = [row[columns[role][0].column].text.removeprefix("'") for row in rows]
    keys = [cell.column for key in (*_AXES, "series", "task") for cell in columns.get(key, [])]
    at_point: dict[tuple[str, ...], str] = {}
    spellings: dict[str, str] = {}
    distinct = set()
    for row, name in zip(rows, names, strict=True):
        spellings.setdefault(folded(name), name)
        if at_point.setdefault(tuple(folded_texts(row[n] for n in keys)), name) != name:
            distinct.add(folded(name))
    return [name if folded(name) in distinct else spellings[folded(name)] for name in names]


def _curves(table: Floats, columns: dict[str, list[Cell]]) -> Iterator[tuple[str, dict[str, Floats], Floats]]:
    """Yield the heading, the positions and the values of each column of `table[row, column]` that holds a curve."""
    by_role = {role: table[:, cells[0].column] for role, cells in columns.items()}
    for heading in columns["value"]:
        value, spread = table[:, heading.column], by_role.get("spread", np.nan)
        values = np.column_stack([value, by_role.get("low", value - spread), by_role.get("high", value + spread)])
        axes = {axis: by_role[axis] for axis in _AXES if axis in by_role and np.isfinite(by_role[axis] + value).any()}
        if axes:
            is_nameless = len(columns["value"]) == 1 and words_of(heading.text) in _NAMELESS
            yield "" if is_nameless else heading.text, axes, values
