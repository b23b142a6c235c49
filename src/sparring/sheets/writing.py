"""Writing CSV files in which the user's text stays text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

#: A spreadsheet would run text that begins with one of these, so it is written after an apostrophe.
_ACTIVE = ("=", "+", "-", "@", "\t", "\r", "'")
#: It would turn these into numbers or dates, as 007 into 7.
_NUMERIC = re.compile(r" *[.,]?\d[\d.,:/ -]*([eE][+-]?\d+|%)? *")


def to_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """Numbers are written as numbers, None as nothing, and text so that a spreadsheet shows it and does not run it."""
    csv.writer(text := io.StringIO()).writerows(
        [_guard(own) if isinstance(own, str) else own for own in row] for row in rows
    )
    return text.getvalue().encode(errors="backslashreplace")


def _guard(text: str) -> str:
    return f"'{text}" if text.startswith(_ACTIVE) or _NUMERIC.fullmatch(text) else text
