"""The report of several runs, in groups that differ only in their seeds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparring.ops.arrays import Floats
from sparring.population.results import CONFIDENCE
from sparring.reports import figures, learning
from sparring.reports.curves import AXES, EVALUATED, VALUE, bootstrapped, over_seeds, pooled
from sparring.reports.figures import Figure, Record, Section
from sparring.reports.page import Page, Table
from sparring.reports.subject import Subject

MOST_FIGURES = 24
_CAPTION = f"Means over seeds, with {CONFIDENCE:.0%} bootstrap intervals, as far as every seed went."


class Group(NamedTuple):
    label: str
    #: Its values of the settings in which the groups differ, as they would be typed.
    settings: Mapping[str, str]
    runs: Sequence[Subject]


def comparison(title: str, groups: Sequence[Group]) -> Page:
    runs = [run for group in groups for run in group.runs]
    curves = {group.label: [_headline_curves(run) for run in group.runs] for group in groups}
    kinds = list(dict.fromkeys(kind for own in curves.values() for run in own for kind in run))
    learned = [
        own for kind in kinds for own in _over_seeds(*kind, {n: [c.get(kind) for c in curves[n]] for n in curves})
    ]
    rates = {group.label: [learning.throughput(run.curves) for run in group.runs] for group in groups}
    sections = [
        Section("Learning", [*learned[:MOST_FIGURES], *_scores(groups)], learning.advice(runs)),
        Section("Speed", list(_over_seeds(learning.THROUGHPUT, "", rates))),
    ]
    about = f"{len(runs)} run{'s' * (len(runs) > 1)} of {len(groups)} setting{'s' * (len(groups) > 1)}."
    if unfinished := sum(not run.summary["stopped_by"] for run in runs):
        about += f" {unfinished} of them did not finish."
    if any(1 < len(group.runs) < 5 for group in groups):
        about += " With fewer than five seeds, a bootstrap interval is too narrow."
    differing = [[key, *(group.settings[key] for group in groups)] for key in groups[0].settings]
    listed = [
        [
            group.label,
            str(run.settings["seed"]),
            _number(run.summary["score"]),
            f"{run.summary['steps']:,}",
            run.command,
        ]
        for group in groups
        for run in group.runs
    ]
    tables = [
        Table("Settings that differ", ["key", *(group.label for group in groups)], differing),
        Table("Runs", ["setting", "seed", "score", "steps", "to repeat it"], listed),
    ]
    texts = {f"config.yaml of {runs[0].name}": runs[0].settings_text}
    return Page(title, about, {}, [own for own in sections if own.figures], [own for own in tables if own.rows], texts)


def _headline_curves(run: Subject) -> dict[tuple[str, str], Floats]:
    """By metric and side. Where the run stands for some of its learners, the others are left out."""
    found, leading = {}, run.leading
    for metric in learning.headlines(run, dict.fromkeys(key.metric for key in run.curves)):
        sides: dict[str, dict[str, Floats]] = {}
        for key, curve in run.curves.items():
            if key.metric == metric:
                side = learning.name_of(key) if metric.startswith(EVALUATED) else key.team
                sides.setdefault(side, {})[key.member] = curve
        for side, own in sides.items():
            chosen = [curve for member, curve in own.items() if member in leading] or own.values()
            found[metric, side] = pooled(chosen)[:, : VALUE + 1]
    return found


def _over_seeds(metric: str, side: str, groups: Mapping[str, Sequence[Floats | None]]) -> Iterator[Figure]:
    """One figure; or several, where there are more groups than colours."""
    labels, title = list(groups), learning.title_of(metric)
    caption = _CAPTION if any(len(own) > 1 for own in groups.values()) else ""
    for first in range(0, len(labels), learning.MOST_LINES):
        some = labels[first : first + learning.MOST_LINES]
        if records := [own for name in some for own in _lines(name, [c for c in groups[name] if c is not None])]:
            whole = ("throughput" if metric == learning.THROUGHPUT else title) + f" of {side}" * bool(side)
            yield figures.lines(whole, caption, records, title, learning.scaling_of(metric), among=some)


def _lines(label: str, curves: Sequence[Floats]) -> Iterator[Record]:
    """Seeds reach a step at different times, so each axis has a mean of its own."""
    for place, axis in enumerate(AXES if curves else ()):
        if len(points := over_seeds(curves, place)):
            columns = dict(zip((axis, "value", "low", "high"), map(figures.plain, points.T), strict=True))
            yield {"series": label, **{name: [] for name in AXES}, **columns}


def _scores(groups: Sequence[Group]) -> Iterator[Figure]:
    by_metric: dict[str, list[Record]] = {}
    for label, _, runs in groups:
        if scores := [score for run in runs if (score := run.summary["score"]) is not None]:
            estimate = dict(zip(("value", "low", "high"), figures.plain(bootstrapped(np.array(scores))), strict=True))
            by_metric.setdefault(runs[0].settings["score"]["metric"], []).append(
                {"name": label, "seeds": len(scores), **estimate}
            )
    for metric, records in by_metric.items():
        title = learning.title_of(metric)
        caption = f"The mean of the runs' last scores, with its {CONFIDENCE:.0%} bootstrap interval."
        yield figures.intervals(f"last {title}", caption, records, title, "name")


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.4g}"
