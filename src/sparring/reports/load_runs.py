"""Reading the folders of runs and sweeps, and writing their report. None of the code that they name is imported."""

from __future__ import annotations

import dataclasses
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from sparring import storage
from sparring.config.credentials import without_credentials
from sparring.envs.catalog import natural_metric
from sparring.errors import ConfigError, Error, describe_exception
from sparring.options import Options, option, serialize
from sparring.policies.trust import Trust
from sparring.population.payoffs import payoffs
from sparring.reports.comparison import comparison
from sparring.reports.curves import EVALUATED, curves_of, extend_to_end
from sparring.reports.grouping import Entry, group_runs
from sparring.reports.page import MARKER
from sparring.reports.pictures import save_figures
from sparring.reports.run_data import Member, RunData
from sparring.reports.single import single
from sparring.rundir import code, sweep_dir
from sparring.rundir.run import Run, SavedPopulation
from sparring.rundir.run_dir import RunDir


class ReportOptions(Options):
    axis: Literal["steps", "episodes", "seconds", "iteration"] | None = option(None, "What curves are drawn against.")


def report(paths: Sequence[Path], out: Path | None, figures: Path | None, options: ReportOptions) -> dict[str, Any]:
    if not paths:
        raise ConfigError("name a run's folder, several, or a sweep's.")
    runs, swept_keys = list[Path](), list[str]()
    for path in paths:
        if not (manifest := path / sweep_dir.MANIFEST).is_file():
            runs.append(path)
            continue
        swept_keys += sweep_dir.read_manifest(manifest)["over"]
        if not (cells := sweep_dir.cells_in(path)):
            raise ConfigError(f"the sweep in '{path}' has no run yet.")
        runs += cells
    runs = list({run.resolve(): run for run in runs}.values())
    out = out or RunDir(paths[0] if len({path.resolve() for path in paths}) == 1 else Path.cwd()).report
    if out.suffix.lower() not in (".html", ".htm") and not out.is_dir():
        raise ConfigError(f"the report '{out}' should end in .html. To save pictures, use --figures FOLDER.")
    storage.require_replaceable(out, "report", lambda file: storage.starts_with(MARKER, file))

    if len(runs) == 1 and runs[0] in paths:
        page = single(_load_run(runs[0], runs[0].resolve().name, with_population=True))
    else:
        common = Path(os.path.commonpath([*(run.parent for run in runs), *paths]))
        entries = [_load_entry(run, str(run.relative_to(common))) for run in runs]
        page = comparison(common.name, *group_runs(entries, swept_keys))
    axis = options.axis or page.default_axis
    saved = save_figures(page.figures, figures, axis) if figures else []
    storage.make_room(out)
    storage.write_atomically(out, page.html(axis), shared=True)
    return {"path": str(out), "runs": list(map(str, runs)), "figures": saved}


def report_or_warn(path: Path, say: Callable[[str, bool], None]) -> None:
    """Write the report of a run or a sweep that is ending. Its results are saved, so a failure is only a warning."""
    try:
        report([path], None, None, ReportOptions())
    except Exception as error:
        say(f"Warning: no report was written: {error if isinstance(error, Error) else describe_exception(error)}", True)


def _load_entry(path: Path, name: str) -> Entry:
    run_data, folder = _load_run(path, name, with_population=False), RunDir(path)
    versions = code.versions_trained(folder, run_data.summary["steps"]) or code.read_versions(folder)[-1:]
    return Entry(run_data, versions, str(folder.read_manifest().get("created")))


def _load_run(path: Path, name: str, with_population: bool) -> RunData:
    run, folder = Run(path, Trust()), RunDir(path)
    settings, summary = without_credentials(serialize(run.config)), run.summary
    teams = list(folder.read_manifest()["teams"])
    snapshots, ledger, members, history = SavedPopulation.read(folder, len(teams), Trust())
    try:  # read every key that the figures need, so that a damaged file is named here
        _ = settings["seed"], settings["method"]["name"], settings["learner"]["name"]
        main_metrics = [settings["score"]["metric"], "nash_conv", natural_metric(settings["env"]["name"]), "return"]
        _ = [summary[key] for key in ("steps", "episodes", "iterations", "seconds", "score", "stopped_by")]
    except (KeyError, TypeError) as error:
        raise ConfigError(f"config.yaml or summary.json in '{path}' is not as the run wrote it: {error!r}.") from None
    curves = curves_of(run.metrics)
    run_data = RunData(
        name,
        f"sparring train {shlex.quote(str(folder.config))}",
        settings,
        summary,
        run.versions,
        extend_to_end(curves, "nash_conv") if "nash_conv" in summary else curves,
        [prefix + metric for metric in main_metrics for prefix in (EVALUATED, "")],
        {team: history.mixtures(index) for index, team in enumerate(teams)},
        history.seconds,
    )
    if not with_population:
        return run_data
    frozen = {name: Member(info.team, info.origin) for name, info in snapshots.records.items()}
    return dataclasses.replace(
        run_data,
        members=frozen | {name: Member(team, "learner") for name, team in history.learners.items()},
        learners=list(history.learners),
        actions=list(zip(history.bins, history.actions, strict=True)),
        ledger=ledger,
        payoffs=payoffs(ledger, teams, members) if members and all(members) else None,
        balance=history.balance if summary["stopped_by"] else None,
    )
