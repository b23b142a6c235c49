"""Putting together the runs that differ only in their seeds, and naming each group by what sets it apart."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sparring.reports.comparison import Group
from sparring.reports.subject import Subject
from sparring.run.settings import layers
from sparring.run.settings.layers import Key
from sparring.run.settings.spelling import spelling

#: These change neither what is learned nor how fast, unless they are what a sweep is over.
_INCIDENTAL = ("seed", "checkpoint", "log")


def grouped(runs: Sequence[Subject], swept: Sequence[str]) -> list[Group]:
    """The keys that were `swept` are the first to be used in labels."""
    ignored = set(_INCIDENTAL) - {key.partition(".")[0] for key in swept}
    groups: dict[str, list[Subject]] = {}
    settings = {}
    for run in sorted(runs, key=lambda run: run.settings["seed"]):
        own = {key: value for key, value in run.settings.items() if key not in ignored}
        groups.setdefault(identity := spelling(own), []).append(run)
        settings[identity] = own
    pairs = itertools.combinations(settings.values(), 2)
    keys = {_name(key): key for pair in pairs for key, _, _ in layers.differences(*pair)}
    order = sorted(keys, key=lambda name: (name not in swept, keys[name][0] == "teams", name.count(".")))
    values = [{name: _value(own, keys[name]) for name in order} for own in settings.values()]
    labels = _labels(values) if len(groups) > 1 else [runs[0].settings["learner"]["name"]]
    found = list(map(Group, labels, values, groups.values()))
    return sorted(found, key=lambda group: list(map(_rank, group.settings.values()))) if swept else found


def _rank(value: str) -> tuple[float, str]:
    """Numbers by their size, and then text."""
    try:
        return float(value), value
    except ValueError:
        return math.inf, value


def _labels(values: Sequence[Mapping[str, str]]) -> list[str]:
    """By as few keys as tell them apart. The name of a learner, a method or a solver speaks for itself."""
    labels = [""] * len(values)
    for key in values[0]:
        prefix = "" if key in ("learner", "method", "method.solver", "model", "env") else f"{key}="
        words = [f"{prefix}{word}" if word else "" for word in _without_folders([own[key] for own in values])]
        longer = [f"{label} {word}".strip() for label, word in zip(labels, words, strict=True)]
        labels = longer if len(set(longer)) > len(set(labels)) else labels
    return labels


def _without_folders(values: Sequence[str]) -> Sequence[str]:
    """A run records a file by its whole path, of which a legend needs the folder only to tell two files apart."""
    short = [re.sub(r'^("?)/.*/', r"\1", value) for value in values]
    return short if len(set(short)) == len(set(values)) else values


def _name(key: Key) -> str:
    return ".".join(key).removesuffix(".name").replace("env.kwargs.", "env.")


def _value(settings: Any, key: Key) -> str:
    """Empty where the run has no such key."""
    for part in key:
        settings = {str(name): own for name, own in settings.items()} if isinstance(settings, dict) else {}
        if part not in settings:
            return ""
        settings = settings[part]
    return spelling(settings)
