"""A grid of runs in one folder. The runs' folders are the only record of which have finished."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparring.config import layers
from sparring.config.config import Config, Settings, as_read
from sparring.config.layers import SettingsDict
from sparring.config.spelling import digest, slug
from sparring.errors import ConfigError, Error, user_path
from sparring.experiment.experiment import Experiment
from sparring.options import Options, option, serialize
from sparring.policies.trust import Trust
from sparring.population.results import CONFIDENCE, mean_of
from sparring.references import references_in, refuse_while_importing
from sparring.reports import load_runs
from sparring.rundir.code import Version, versions_trained, was_edited
from sparring.rundir.run_dir import RunDir
from sparring.rundir.sweep_dir import SweepDir, cells_in
from sparring.sweeps import grid, pool
from sparring.sweeps.grid import Point
from sparring.training import loggers
from sparring.training.display import Display
from sparring.training.driver import Driver
from sparring.training.score_tracker import MIN_EPISODES
from sparring.workers import gpu_order

#: These say where and how the cells run, and so may change from one call to the next.
_MAY_CHANGE = ("out", "resume", "runtime", "device", "checkpoint", "log")


class SweepOptions(Options):
    seeds: int = option(1, "The number of seeds for each combination. They count up from `seed`.", ge=1)
    index: int | None = option(None, "Train only this cell, counted from 0.", ge=0)


class _Cell(NamedTuple):
    point: int  # an index into the grid's points
    seed: int
    folder: RunDir

    def summary(self) -> dict[str, Any]:
        """Return the run's summary if it has finished, or else {}. A damaged one is rewritten when the cell resumes."""
        with contextlib.suppress(ConfigError):
            summary = RunDir.read_json(self.folder.summary)
            if self.folder.holds_run() and isinstance(summary, dict) and summary.get("stopped_by"):
                return summary
        return {}


class Sweep:
    """The constructor checks every cell's settings, and `finish` trains the cells."""

    def __init__(
        self, base: SettingsDict, overrides: SettingsDict, over: Any, options: SweepOptions, quiet: bool, trust: bool
    ) -> None:
        """`base` holds the settings of the recipe or file, and `overrides` those that the user added."""
        refuse_while_importing()
        self._quiet, self._trust, self._display = quiet, trust, Display(quiet, live=False)
        points = grid.points(over, options.seeds)
        # Merge as for one command line: a swept component drops the recipe's options for it, but keeps the user's.
        self._settings = [layers.merge(base, layers.from_mapping(overrides, point.values)) for point in points]
        pairs = zip(points, self._settings, strict=True)
        self._points = [Point(as_read(point.values, settings)) for point, settings in pairs]
        grid.require_distinct(self._points)
        shared = as_read(layers.merge(base, overrides), self._settings[0])
        parsed = Settings.parse({key: shared[key] for key in ("seed", "out", "resume") if key in shared}, "")
        fixed = {key: value for key, value in shared.items() if key not in _MAY_CHANGE}
        fixed = serialize(fixed | {"seed": parsed.seed})
        keys = list(self._points[0].values)
        path = user_path(parsed.out or f"runs/{_default_name(fixed, keys)}").absolute()
        self._folder = SweepDir(path, fixed, keys)

        # The seed changes slowest, so that adding seeds keeps every index, and half a sweep compares all settings.
        names = [point.folder_name() for point in self._points]
        self._cells = [
            _Cell(number, seed, RunDir(path / name / f"seed={seed}"))
            for seed in range(parsed.seed, parsed.seed + options.seeds)
            for number, name in enumerate(names)
        ]
        if options.index is not None and options.index >= len(self._cells):
            raise ConfigError(f"'index' is {options.index}, but this sweep's cells are 0 to {len(self._cells) - 1}.")
        self._selected = range(len(self._cells)) if options.index is None else [options.index]
        self._folder.require_usable()
        self._metrics, self._versions = list[str](), list[Version]()
        for point, settings in zip(self._points, self._settings, strict=True):
            self._metrics.append(self._dry_run(point, settings))
            self._versions.append(Version.of(settings, loaded=True))
        _require_one_version(path, dict(zip((path / name for name in names), self._versions, strict=True)))
        self._folder.claim()

    def finish(self) -> dict[str, Any]:
        failed = []
        try:
            for index, error in self._run():
                if error:
                    self._display.say(f"{self._label(index)} failed: {error}", always=True)
                    failed.append({"index": index, "path": str(self._cells[index].folder.path), "error": error})
        except (KeyboardInterrupt, SystemExit):
            self._display.say("To continue the sweep, run it again.", always=True)
            raise
        finally:
            # Read under the lock too, so that the last table to be written has every cell that finished.
            with self._folder.locked():
                rows = [self._row(number) for number in range(len(self._points))]
                self._folder.write_table(rows)
        if len(self._selected) == len(self._cells) > len(failed):
            load_runs.report_or_warn(self._folder.path, self._display.say)
        return {"path": str(self._folder.path), "confidence": CONFIDENCE, "rows": rows, "failed": failed}

    def _dry_run(self, point: Point, settings: SettingsDict) -> str:
        """Check the settings as a new run does before it writes anything, and return the metric of its score."""
        try:
            config, trust = Config.of(settings), Trust(self._trust, tuple(references_in(settings)))
            loggers.require_installed(config.settings.log)
            runtime = config.runtime.cls(config.runtime.options, lambda: False, self._display.log, True)
            with contextlib.closing(runtime):
                driver = Driver(Experiment.of(config, trust), runtime, trust)
                driver.start()
        except Error as error:
            raise type(error)(f"with {point}: {error}" if point.values else str(error)) from error.__cause__
        return str(driver.experiment.score.metric)

    def _run(self) -> Iterator[tuple[int, str | None]]:
        """Train the unfinished cells, and yield each one's index and error message as it ends."""
        cells = {}
        for index in self._selected:
            if (cell := self._cells[index]).summary():
                self._display.say(f"{self._label(index)} has finished.")
            else:
                overrides = {"seed": cell.seed, "out": str(cell.folder.path), "resume": "auto"}
                cells[index] = pool.Cell(self._settings[cell.point] | overrides, self._versions[cell.point])

        def announce(index: int) -> None:
            self._display.say(f"{self._label(index)}, of {len(self._cells)} in all")

        # Cells run in parallel only if they all use the same runtime, and that is a cluster.
        first, *others = dict.fromkeys(Config.of(settings).runtime for settings in self._settings)
        with contextlib.closing(first.cls(first.options, lambda: False, self._display.say, self._quiet)) as runtime:
            if len(cells) > 1 and not others and runtime.cluster_connector():
                yield from pool.run_in_parallel(cells, runtime, self._trust, announce)
                return
        for index, unfinished in cells.items():
            announce(index)
            # The cells of a job array may run side by side on one machine, so each begins with another GPU.
            with gpu_order.starting_from(index if len(self._selected) == 1 else 0):
                error = pool.run_cell(unfinished, self._quiet, self._trust)
            yield index, error

    def _label(self, index: int) -> str:
        cell = self._cells[index]
        return f"Cell {index} ({f'{self._points[cell.point]} seed={cell.seed}'.lstrip()})"

    def _row(self, number: int) -> dict[str, Any]:
        runs, ranks = [], True
        for index in range(number, len(self._cells), len(self._points)):
            cell = self._cells[index]
            summary, identity = cell.summary(), {"index": index, "seed": cell.seed, "path": str(cell.folder.path)}
            # Another process of a job array may have started after an edit.
            if summary and (edited := _edits_since(cell.folder, self._versions[number])):
                warning = f"Warning: {self._label(index)} is left out of the table, since {was_edited(edited)}."
                self._display.say(warning, always=True)
                summary = {}
            if summary and summary.get("score") is None:
                self._display.say(
                    f"Warning: {self._label(index)} has no score. A score from training needs {MIN_EPISODES} episodes "
                    f"that report '{self._metrics[number]}', and {summary.get('episodes')} episodes ended.",
                    always=True,
                )
            # A return against opponents that learn says nothing of which setting is better.
            ranks &= summary.get("best_by", "") is not None
            runs.append(identity | {"finished": bool(summary), "score": summary.get("score")})
        scores = [score for run in runs if isinstance(score := run["score"], int | float) and math.isfinite(score)]
        estimate = mean_of(np.array(scores)) if scores else dict.fromkeys(("mean", "low", "high"))
        heading = {"settings": self._points[number].serialize(), "metric": self._metrics[number], "seeds": len(scores)}
        return {**heading, **estimate, "ranks": ranks, "runs": runs}


def _require_one_version(sweep: Path, versions: Mapping[Path, Version]) -> None:
    """Refuse code that differs from what any cell trained with. `versions` is keyed by each grid point's folder."""
    for version in versions.values():
        if edits := version.edits(version.on_disk()):
            raise ConfigError(
                f"{was_edited(edits)} after this Python process imported it, so the process still runs the "
                "old code. Restart Python, or reload the module and pass or register its class again."
            )
    outdated = {
        cell: edits
        for cell in cells_in(sweep)
        if (edits := _edits_since(RunDir(cell), versions.get(cell.parent, Version())))
    }
    if outdated:
        cell, edits = next(iter(outdated.items()))
        more = f" and {len(outdated) - 1} more" if len(outdated) > 1 else ""
        raise ConfigError(
            f"{was_edited(edits)} since the sweep's cell '{cell}'{more} trained, and results of two versions "
            "cannot be pooled. To sweep the new code, give another `out`. To continue this sweep, undo the edit, or "
            f"delete the cells that trained with other code. Their copies of your files are in '{RunDir(cell).code}'."
        )


def _edits_since(cell: RunDir, now: Version) -> list[str]:
    """Return the files that differ between the code that a cell trained with and its code `now`."""
    steps = 1
    with contextlib.suppress(ConfigError, KeyError, TypeError):
        steps = int(RunDir.read_json(cell.summary)["steps"])
    trained = versions_trained(cell, steps)
    return list(dict.fromkeys(name for version in trained for name in version.edits(now.extended(version))))


def _default_name(settings: dict[str, Any], keys: list[str]) -> str:
    """The name depends on neither the swept values nor the number of seeds, so that more of both can be added."""
    game = str(settings.get("env", {}).get("name", "")).rpartition("/")[2]
    return f"{slug(f'{game}-sweep')}-{digest([settings, sorted(keys)])}"
