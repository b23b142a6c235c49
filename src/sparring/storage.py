"""Files that are never half written, carry a format version, and are read without unpickling."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sparring.errors import ConfigError, Error, explain_os_error, missing_file

#: The version that each kind of file is written in. A reader accepts this one and every earlier one.
VERSIONS = {
    "run": 1,
    "checkpoint": 1,
    "population": 1,
    "snapshots": 1,
    "strategy": 1,
    "onnx": 1,
    "sweep": 1,
    "demonstrations": 1,
    "tree": 1,
}

_ARRAY = "$array"
#: A spreadsheet would run text that begins with one of these, so it is written after an apostrophe.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
#: A spreadsheet would turn such text into a number or a date, as 007 into 7, so it gets an apostrophe too.
_NUMERIC = re.compile(r" *[.,]?\d[\d.,:/ -]*([eE][+-]?\d+|%)? *")


class Damaged(ConfigError):
    """A file is corrupt, or is not of the expected kind."""


def write_atomically(path: Path, content: bytes | str, shared: bool = False) -> None:
    """Write under another name, sync, and rename, so that `path` holds either the old or the new content.

    Set `shared` for a file that several processes may be writing at once.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial" if shared else f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise Error(f"cannot write '{path}': {error.strerror}.") from error


def clear_partial_files(folder: Path) -> None:
    """Remove what a writer left when it was killed."""
    for path in folder.glob(".*.partial"):
        path.unlink()


def _sync_folder(folder: Path) -> None:
    """Make a rename durable. Otherwise a power cut could lose a new checkpoint after the old one was removed."""
    # Some network file systems refuse to sync a folder, and order their writes themselves.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_room(path: Path) -> None:
    """Make the folder for a file that the user named."""
    with explain_os_error(f"cannot write '{path}'"):
        path.parent.mkdir(parents=True, exist_ok=True)


def require_replaceable(path: Path, kind: str, is_one: Callable[[Path], object]) -> None:
    """Refuse to overwrite `path`, unless it is empty or `is_one` says that it is an earlier file of this `kind`."""
    if path.is_dir():
        raise ConfigError(f"'{path}' is a folder. Name a file for the {kind}.")
    with contextlib.suppress(Error, OSError):
        if not path.exists() or (path.is_file() and (not path.stat().st_size or is_one(path))):
            return
    raise ConfigError(f"'{path}' exists, and is not an earlier {kind}. Remove it, or name another file.")


def starts_with(marker: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(marker)) == marker


def check_version(header: Any, kind: str, path: Path) -> None:
    """Refuse a file of another kind, or from a later release."""
    stored_kind = header.get("format") if isinstance(header, dict) else None
    if stored_kind != kind or not isinstance(header.get("version"), int):
        actual = f": it holds a {stored_kind}" if stored_kind in VERSIONS and stored_kind != kind else ""
        raise Damaged(f"'{path}' is not a Sparring {kind} file{actual}.")
    if header["version"] > VERSIONS[kind]:
        raise ConfigError(
            f"'{path}' is in {kind} format {header['version']}, which is newer than this Sparring reads "
            f"({VERSIONS[kind]}). Upgrade Sparring to open it."
        )


def save_tree(path: Path, kind: str, tree: Mapping[str, Any]) -> None:
    """Save nested dicts, lists, scalars and arrays as one safetensors file. An array that recurs is saved once."""
    arrays: dict[str, np.ndarray[Any, Any]] = {}
    names: dict[int, str] = {}

    def extract_array(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a {type(value).__name__} cannot be saved in a {kind} file")
        name = names.setdefault(id(value), str(len(arrays)))
        arrays[name] = np.asarray(value, order="C")
        return {_ARRAY: name}

    content = json.dumps(tree, default=extract_array)
    header = {"format": kind, "version": VERSIONS[kind], "crc32": _checksum(content, arrays)}
    metadata = {"sparring": json.dumps(header), "content": content}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def load_tree(path: Path, kind: str) -> dict[str, Any]:
    """Read what `save_tree` wrote."""
    if not path.exists():
        raise missing_file(f"the {kind} file", path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata.get("sparring", "null"))
            check_version(header, kind, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header.get("crc32") != _checksum(metadata["content"], arrays):
            raise ValueError("its checksum does not match")
    except (safetensors.SafetensorError, OSError, KeyError, ValueError) as error:
        raise Damaged(f"'{path}' is damaged, or is not a Sparring {kind} file ({error}).") from None
    return json.loads(metadata["content"], object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node)


def _checksum(content: str, arrays: Mapping[str, np.ndarray[Any, Any]]) -> int:
    checksum = zlib.crc32(content.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum


def to_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """Numbers are written as numbers, and None as an empty cell. Text is escaped so that no spreadsheet runs it."""
    text = io.StringIO()
    csv.writer(text).writerows([_escape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _escape(text: str) -> str:
    return f"'{text}" if text.startswith(_FORMULA_STARTS) or _NUMERIC.fullmatch(text) else text
