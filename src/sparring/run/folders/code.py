"""The run's copies of the `file.py`s that its settings name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sparring import storage
from sparring.references import Reference, Source, references_in
from sparring.run.folders.folder import Folder


def keep_copies(folder: Folder, settings: Mapping[str, Any]) -> dict[str, str]:
    """Copy the files. Returns each original's path, and its copy's name."""
    copies: dict[str, str] = {}
    for file in dict.fromkeys(reference.file for reference in references_in(settings)):
        if file and file.is_file():
            copies[str(file)] = file.name if file.name not in copies.values() else f"{len(copies)}_{file.name}"
            folder.code.mkdir(exist_ok=True)
            storage.write_atomically(folder.code / copies[str(file)], file.read_bytes())
    return copies


def compare(folder: Folder, copies: Mapping[str, str], say: Callable[[str], None]) -> dict[Path, Path]:
    """Say which originals have changed. Returns those that are gone, each with the copy that stands in."""
    stand_ins = {}
    for name, copy_name in copies.items():
        original, copy = Path(name), folder.code / Path(copy_name).name
        if not copy.is_file():
            continue
        if not original.is_file():
            say(f"'{original}' is gone, so the run's copy of it is used.")
            stand_ins[original] = copy
        elif original.read_bytes() != copy.read_bytes():
            say(f"'{original}' was edited since the run began, and is used as it is now. The old one is '{copy}'.")
    return stand_ins


def redirect(settings: Any, stand_ins: Mapping[Path, Path]) -> Any:
    """`settings`, with references into files that are gone loading from their stand-ins."""
    if isinstance(settings, dict):
        return {
            key: _redirect_env(own, stand_ins) if key == "env" else redirect(own, stand_ins)
            for key, own in settings.items()
        }
    if isinstance(settings, list):
        return [redirect(value, stand_ins) for value in settings]
    file = Reference(settings).file if isinstance(settings, str) else None
    return Reference(settings, source=Source.read(stand_ins[file])) if file and file in stand_ins else settings


def _redirect_env(env: dict[str, Any], stand_ins: Mapping[Path, Path]) -> dict[str, Any]:
    """An environment's options are its own business, whatever they look like."""
    return env | {"name": redirect(env["name"], stand_ins)}
