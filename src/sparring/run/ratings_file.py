"""Ratings as a CSV file."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparring import storage
from sparring.errors import ConfigError
from sparring.population.standings import COLUMNS
from sparring.run.metrics import guard


class RatingsFile:
    """The path is checked when this is made, before any work is done."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not _is_replaceable(path):
            raise ConfigError(f"'{path}' exists, and is not an earlier file of ratings. Remove it, or name another.")
        storage.make_room(path)
        self._path = path

    def write(self, ratings: Sequence[Mapping[str, Any]]) -> None:
        rows = ([guard(own) if isinstance(own, str) else own for own in map(row.get, COLUMNS)] for row in ratings)
        csv.writer(text := io.StringIO()).writerows([COLUMNS, *rows])
        storage.write_atomically(self._path, text.getvalue().encode(errors="backslashreplace"))


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.readline(1000) in (b"", ",".join(COLUMNS).encode() + b"\r\n")
    except OSError:
        return False
