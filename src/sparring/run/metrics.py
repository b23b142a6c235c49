"""`metrics.csv`: one row for each figure."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sparring.errors import ConfigError, Error
from sparring.methods.contract import Metric

COLUMNS = {
    "steps": int, "episodes": int, "iteration": int, "seconds": float,
    "team": str, "member": str, "metric": str, "value": float,
}  # fmt: skip

#: A spreadsheet would run text that begins with one of these, so it is written after an apostrophe.
_ACTIVE = ("=", "+", "-", "@", "\t", "\r", "'")
#: It would turn these into numbers or dates, as 007 into 7.
_NUMERIC = re.compile(r" *[.,]?\d[\d.,:/ -]*([eE][+-]?\d+|%)? *")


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
        position = steps, episodes, iteration, f"{seconds:.3f}"
        self._append((*position, *map(guard, (m.team, m.member, m.metric)), repr(float(m.value))) for m in metrics)

    def sync(self) -> None:
        with self._path.open("rb") as file:
            os.fsync(file.fileno())

    def _append(self, rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO()).writerows(rows)
        try:
            with self._path.open("ab") as file:
                self.size += file.write(text.getvalue().encode())
        except OSError as error:
            raise Error(f"cannot write '{self._path}': {error.strerror}.") from error


def read_metrics(path: Path, size: int | None = None) -> dict[str, list[Any]]:
    """The columns of the file's first `size` bytes."""
    columns: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    try:
        content = path.read_bytes()[:size]
        # A run may be in the middle of writing the last row.
        text = content[: content.rfind(b"\n") + 1].decode("utf-8-sig")
        for row in csv.DictReader(io.StringIO(text, newline="")):
            for name, kind in COLUMNS.items():
                columns[name].append(row[name].removeprefix("'") if kind is str else kind(row[name]))
    except (OSError, KeyError, ValueError, TypeError, AttributeError, csv.Error) as error:
        raise ConfigError(f"'{path}' is not as the run wrote it ({type(error).__name__}: {error}).") from None
    return columns


def guard(text: str) -> str:
    """Text for a CSV file, which a spreadsheet shows as it is, and does not run."""
    return f"'{text}" if text.startswith(_ACTIVE) or _NUMERIC.fullmatch(text) else text
