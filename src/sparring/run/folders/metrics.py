"""`metrics.csv`: one row for each figure."""

from __future__ import annotations

import csv
import functools
import io
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sparring.errors import ConfigError, Error
from sparring.methods.contract import Metric
from sparring.sheets.writing import to_csv

COLUMNS = {
    "steps": int, "episodes": int, "iteration": int, "seconds": float,
    "team": str, "member": str, "metric": str, "value": float,
}  # fmt: skip


class MetricsFile:
    def __init__(self, path: Path, size: int = 0) -> None:
        """Keep the first `size` bytes: rows after a checkpoint are written again when the run gets there."""
        self._path = path
        path.touch()
        self.size = min(size, path.stat().st_size)
        os.truncate(path, self.size)
        if not self.size:
            self._append([COLUMNS])

    def add(self, steps: int, episodes: int, iteration: int, seconds: float, metrics: Iterable[Metric]) -> None:
        position = steps, episodes, iteration, round(seconds, 3)
        self._append((*position, own.team, own.member, own.metric, float(own.value)) for own in metrics)

    def sync(self) -> None:
        with self._path.open("rb") as file:
            os.fsync(file.fileno())

    def _append(self, rows: Iterable[Iterable[Any]]) -> None:
        try:
            with self._path.open("ab") as file:
                self.size += file.write(to_csv(rows))
        except OSError as error:
            raise Error(f"cannot write '{self._path}': {error.strerror}.") from error


def read_metrics(path: Path, size: int | None = None) -> dict[str, list[Any]]:
    """The columns of the file's first `size` bytes."""
    try:
        content = path.read_bytes()[:size]
        # A run may be in the middle of writing the last row.
        text = content[: content.rfind(b"\n") + 1].decode("utf-8-sig")
        rows = filter(None, csv.reader(io.StringIO(text, newline="")))
        headings, columns = next(rows, list(COLUMNS)), {name: list[Any]() for name in COLUMNS}
        as_name = functools.cache(lambda cell: cell.removeprefix("'"))
        # A few rows at a time, since the garbage collector would go through a million lists again and again.
        while some := list(itertools.islice(rows, 200)):
            cells = dict(zip(headings, zip(*some, strict=True), strict=True))
            for name, kind in COLUMNS.items():
                columns[name] += map(as_name if kind is str else kind, cells[name])
        if missing := COLUMNS.keys() - headings:
            raise KeyError(min(missing))
        return columns
    except (OSError, KeyError, ValueError, TypeError, AttributeError, csv.Error) as error:
        raise ConfigError(f"'{path}' is not as the run wrote it ({type(error).__name__}: {error}).") from None
