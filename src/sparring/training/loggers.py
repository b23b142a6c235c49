"""TensorBoard and Weights & Biases. Each gets what `metrics.csv` gets, and neither can end a run."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sparring import storage
from sparring.config.config import Log, Wandb
from sparring.config.credentials import without_credentials
from sparring.errors import missing_extra
from sparring.methods.contract import Metric
from sparring.reports.curves import whose
from sparring.rundir.run_dir import RunDir
from sparring.training.display import Display, Status


def require_installed(log: Log) -> None:
    for name, wanted in log:
        # In a run folder, the subfolder of that name would be found as a namespace package, which has no origin.
        if wanted and not getattr(importlib.util.find_spec(name), "origin", None):
            raise missing_extra(f"'log.{name}' needs the package {name}", name)


class Loggers:
    def __init__(self, folder: RunDir, display: Display) -> None:
        self._folder, self._display = folder, display
        self._open: dict[str, _TensorBoard | _Wandb] = {}

    def open(self, log: Log, settings: Mapping[str, Any], status: Status) -> None:
        if log.tensorboard:
            with self._disabling_on_error("tensorboard"):
                self._open["tensorboard"] = _TensorBoard(self._folder, _step(status))
        if log.wandb:
            with self._disabling_on_error("wandb"):
                self._open["wandb"] = _Wandb(self._folder, log.wandb, settings, self._display.quiet)

    def add(self, status: Status, metrics: Sequence[Metric]) -> None:
        for name, logger in list(self._open.items()):
            position = {"episodes": status.episodes, "iteration": status.iteration, "seconds": status.seconds}
            with self._disabling_on_error(name):
                logger.add(_step(status), {_tag(metric): float(metric.value) for metric in metrics} | position)

    def close(self) -> None:
        while self._open:
            name, logger = self._open.popitem()
            with self._disabling_on_error(name):
                logger.close()

    @contextlib.contextmanager
    def _disabling_on_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if logger := self._open.pop(name, None):
                with contextlib.suppress(Exception):
                    logger.close()
            self._display.say(f"Warning: log.{name} failed, and gets no more. metrics.csv has it all. {error!r}", True)


def _step(status: Status) -> int:
    """A solver takes no steps, so its iterations stand for them."""
    return status.steps or status.iteration


def _tag(metric: Metric) -> str:
    return "/".join(filter(None, [metric.metric, whose(metric.team, metric.member)]))


class _TensorBoard:
    def __init__(self, folder: RunDir, steps: int) -> None:
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._event, self._writer = event_pb2.Event, EventFileWriter(str(folder.path / "tensorboard"), flush_secs=10)
        # This has TensorBoard forget the steps after the checkpoint that the run resumes from.
        self._writer.add_event(self._event(wall_time=time.time(), step=steps + 1, session_log={"status": "START"}))

    def add(self, steps: int, values: Mapping[str, float]) -> None:
        summary = {"value": [{"tag": tag, "simple_value": value} for tag, value in values.items()]}
        self._writer.add_event(self._event(wall_time=time.time(), step=steps, summary=summary))

    def close(self) -> None:
        self._writer.close()


class _Wandb:
    def __init__(self, folder: RunDir, options: Wandb, settings: Mapping[str, Any], quiet: bool) -> None:
        # Otherwise W&B reports its internal errors to its makers, even in offline mode.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        if not (id_file := folder.path / "wandb" / "id").exists():
            storage.make_room(id_file)
            storage.write_atomically(id_file, uuid.uuid4().hex)
        self._run = wandb.init(
            **options.serialize() | {"name": options.name or folder.path.name},
            id=id_file.read_text().strip(),
            resume="allow",
            reinit="create_new",
            dir=folder.path,
            config=without_credentials(dict(settings)),
            # W&B's metadata would hold the command line, with any credentials in it.
            settings=wandb.Settings(
                console="off", disable_git=True, save_code=False, x_disable_meta=True, quiet=True, silent=quiet
            ),
        )
        # W&B's built-in step may never decrease, but a run's steps do after a crash.
        self._run.define_metric("*", step_metric="steps")

    def add(self, steps: int, values: Mapping[str, float]) -> None:
        self._run.log({**values, "steps": steps})

    def close(self) -> None:
        self._run.finish()
