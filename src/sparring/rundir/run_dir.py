"""The run folder: where each thing is, and who may write there."""

from __future__ import annotations

import contextlib
import importlib.metadata
import itertools
import json
import platform
import re
import shlex
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

from sparring import storage
from sparring.errors import ConfigError, explain_os_error, missing_file

_PACKAGES = ("sparring", "numpy", "numba", "llvmlite", "scipy", "torch", "gymnasium", "pettingzoo", "open_spiel")


class RunDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        #: This holds the format's version, the seed and the package versions. A folder that has it holds a run.
        self.manifest = path / "run.json"
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.csv"
        self.summary = path / "summary.json"
        self.report = path / "report.html"
        self.log = path / "log.txt"
        self.last = path / "last.safetensors"
        self.best = path / "best.safetensors"
        self.population = path / "population.safetensors"
        self.snapshots = path / "snapshots"
        self.checkpoints = path / "checkpoints"
        #: The run's private copy of `metrics`, which no spreadsheet touches.
        self.metrics_copy = self.checkpoints / ".metrics"
        self.code = path / "code"
        self._lock_file = path / ".lock"
        self._lock = filelock.FileLock(self._lock_file, thread_local=False)

    @classmethod
    def fresh(cls, label: str) -> RunDir:
        """A new, empty folder under `runs/`."""
        stem = re.sub(r"[^\w.-]+", "-", label).strip("-.")[:60] + time.strftime("-%Y%m%d-%H%M%S")
        for number in itertools.count(1):
            path = Path("runs", stem if number == 1 else f"{stem}-{number}").absolute()
            with writing_to(path):
                path.parent.mkdir(exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    path.mkdir()
                    break
        return cls(path)

    def holds_run(self) -> bool:
        return self.manifest.is_file()

    def resume_command(self) -> str:
        return f"sparring resume {shlex.quote(str(self.path))}"

    def require_free(self) -> None:
        """Refuse a folder in which a new run would overwrite something."""
        if self.holds_run():
            raise ConfigError(
                f"'{self.path}' already holds a run. To continue it: {self.resume_command()} (or add resume=auto). "
                "To start another, give another `out`."
            )
        if self.path.exists() and not self.path.is_dir():
            raise ConfigError(f"'out' is '{self.path}', which is a file and not a folder.")
        # With the lock file there, these are the remains of a run that died before it wrote its manifest.
        taken = [p.name for p in vars(self).values() if isinstance(p, Path) and p != self.path and p.exists()]
        if taken and not self._lock_file.exists():
            raise ConfigError(f"a run in '{self.path}' would overwrite its {taken[0]}. Give another `out`.")

    def require_writable(self) -> None:
        """Refuse a folder that cannot be made or written, without leaving anything behind."""
        with writing_to(self.path):
            nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
            tempfile.TemporaryFile(dir=nearest).close()

    def read_manifest(self) -> dict[str, Any]:
        if not self.path.exists():
            raise missing_file("the run", self.path)
        if not self.holds_run():
            inside = sorted(self.path.glob("*/run.json")) if self.path.is_dir() else []
            hint = f" Did you mean '{inside[-1].parent}'?" if inside else ""
            raise ConfigError(f"'{self.path}' is not a run folder: it has no run.json.{hint}")
        manifest = self.read_json(self.manifest)
        storage.check_version(manifest, "run", self.manifest)
        if not all(isinstance(manifest.get(key), dict) for key in ("teams", "code", "versions")):
            raise storage.Damaged(f"'{self.manifest}' is damaged: it lacks the run's teams, code or versions.")
        return manifest

    def write_manifest(self, seed: int, teams: Mapping[str, Any], code: Mapping[str, str]) -> None:
        manifest = {
            "format": "run",
            "version": storage.VERSIONS["run"],
            "created": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            "seed": seed,
            "teams": teams,
            "code": code,
            "versions": versions(),
        }
        self.write_json(self.manifest, manifest)

    def acquire(self, create: bool = False) -> None:
        """Lock the folder, so that this process is its only writer. The lock is released if the process dies."""
        with writing_to(self.path):
            if create:
                self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise ConfigError(f"another process is writing to '{self.path}'.") from None
            for folder in (self.snapshots, self.checkpoints):
                folder.mkdir(exist_ok=True)
            for folder in (self.path, self.snapshots, self.checkpoints):
                storage.clear_partial_files(folder)

    def release(self) -> None:
        self._lock.release()

    @staticmethod
    def read_json(path: Path) -> Any:
        try:
            return json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ConfigError(f"cannot read '{path}': {getattr(error, 'strerror', None) or error}.") from None

    @staticmethod
    def write_json(path: Path, content: Any) -> None:
        storage.write_atomically(path, json.dumps(content, indent=2) + "\n")


def writing_to(folder: Path) -> contextlib.AbstractContextManager[None]:
    return explain_os_error(f"cannot write to '{folder}'", "Give another `out`.")


def versions() -> dict[str, str]:
    result = {"python": platform.python_version(), "platform": platform.platform()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            result[package] = importlib.metadata.version(package)
    return result
