"""What a run prints on standard error: a live line on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple, TextIO, cast

from sparring.runtimes.output import LossyStream

_LINE_SECONDS = 5.0


class Status(NamedTuple):
    steps: int
    episodes: int
    iteration: int
    seconds: float
    #: The progress towards the nearest limit, if that is known.
    fraction: float | None
    score_name: str
    score: float | None
    #: While payoffs are being filled, the number of cells that are done and the number in all.
    payoffs: tuple[int, int] | None = None
    #: The latest Elo rating above random play, in a run that is rated.
    rating: float | None = None


class Display:
    def __init__(self, quiet: bool, live: bool) -> None:
        """`live` allows a line that redraws itself. Turn it off where a debugger may use the terminal."""
        self.quiet = quiet
        self._live = live and not quiet and LossyStream(sys.stderr).isatty()
        self._bar: Any = None
        self._log: Path | None = None
        self._unlogged: list[str] = []
        self._first: Status | None = None
        self._last_line = -math.inf

    def log_to(self, path: Path) -> None:
        self._log = path
        self._write_log()

    def say(self, text: str, always: bool = False) -> None:
        self.log(text)
        if self._bar:
            self._bar.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        elif always or not self.quiet:
            print(text, file=LossyStream(sys.stderr), flush=True)

    def log(self, text: str) -> None:
        self._unlogged.append(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}\n")
        self._write_log()

    def begin(self, status: Status) -> None:
        self._first = status
        if self._live:
            from rich import console, progress

            columns = (
                progress.SpinnerColumn(),
                progress.BarColumn(16),
                progress.TextColumn("{task.description}", markup=False),
            )
            self._bar = progress.Progress(
                *columns,
                console=console.Console(file=cast(TextIO, LossyStream(sys.stderr))),
                transient=True,
                refresh_per_second=4,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task("starting (the first run on a machine compiles its kernels)", total=None)
            self._bar.start()

    def update(self, status: Status) -> None:
        if self._bar:
            total = None if status.fraction is None else 1
            self._bar.update(self._task, description=self._line(status), completed=status.fraction, total=total)
        if time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            (self.log if self._bar else self.say)(self._line(status))

    def end(self, status: Status | None = None) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
        if status:
            self.say(self._line(status, final=True))

    def _line(self, now: Status, final: bool = False) -> str:
        score = "-" if now.score is None else f"{now.score:.4g}"
        parts = [f"{now.score_name} {score}", f"iteration {now.iteration}"]
        if now.rating is not None:
            parts.insert(0, f"Elo {now.rating:+.0f}")
        if now.steps or not now.iteration:
            parts.append(f"{_abbreviate(now.episodes)} episodes")
        if now.payoffs:
            parts.append("filling payoffs: {:,} of {:,} cells".format(*now.payoffs))
        first = self._first or now
        if (seconds := now.seconds - first.seconds) > 0:
            if now.steps > first.steps:
                parts.append(f"{_abbreviate((now.steps - first.steps) / seconds)} steps/s")
            if not final and now.fraction and (advance := now.fraction - (first.fraction or 0)) > 0:
                parts.append(f"{_duration(seconds * (1 - now.fraction) / advance)} left")
        return "  ".join([_duration(now.seconds), *parts])

    def _write_log(self) -> None:
        if self._log:
            # A log that cannot be written is no reason to lose a run.
            with contextlib.suppress(OSError), self._log.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(self._unlogged)
            self._unlogged.clear()


def _abbreviate(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}" if minutes >= 60 else f"{minutes}:{rest:02d}"
