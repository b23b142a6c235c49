"""A figure is a table, and a Vega-Lite chart of it. The user's text is a value or a title, never an expression."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparring.ops.arrays import Floats
from sparring.reports.curves import AXES, HIGH, LOW, VALUE

Chart = dict[str, Any]
#: A field that holds a list stands for one row of the table for each of its items.
Record = dict[str, Any]

#: Okabe and Ito's colours, which the colour-blind can tell apart, and then four of Paul Tol's.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"),
    *("#882255", "#999933", "#332288", "#44aa99"),
)
_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "mark": {"invalid": "filter", "color": COLOURS[0]},
    "range": {"category": COLOURS},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "gridColor": "#eee"},
    "axisQuantitative": {"tickCount": 6},
    "axisDiscrete": {
        "labelOverlap": "greedy",
        "labelSeparation": 2,
        "ticks": False,
        "labelPadding": 4,
        "labelLimit": 160,
    },
    "legend": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "labelLimit": 400},
}
_BELOW = {"orient": "bottom", "title": None, "symbolOpacity": 1}
#: A curve of this many points or fewer shows each.
_SPARSE = 12


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    records: Sequence[Record]
    chart: Chart
    #: Whether its x is whichever of `AXES` the reader chooses.
    timed: bool = False

    @staticmethod
    def x(axis: str) -> Chart:
        return number(axis, axis={"format": ",~f" if axis == "seconds" else "~s"}, scale={"nice": False, "zero": True})

    def spec(self, axis: str) -> Chart:
        lists = [name for name, own in self.records[0].items() if isinstance(own, list)]
        spec = {"width": 400, "height": 240, **self.chart, "config": _STYLE, "data": {"values": self.records}}
        spec["transform"] = [{"flatten": lists}] if lists else []
        if self.timed:
            spec["encoding"] = {"x": self.x(axis), **self.chart.get("encoding", {})}
        return spec

    def table(self, axis: str) -> Iterator[Sequence[Any]]:
        """The headings, and the rows that are drawn."""
        yield (names := list(self.records[0]))
        for record in self.records:
            length = max((len(own) for own in record.values() if isinstance(own, list)), default=1)
            columns = [own if isinstance(own, list) else [own] * length for own in record.values()]
            for row in zip(*(own or [None] * length for own in columns), strict=True):
                if not self.timed or row[names.index(axis)] is not None:
                    yield row


class Section(NamedTuple):
    title: str
    figures: Sequence[Figure]
    note: str = ""


def number(field: str, title: str | None = None, **more: Any) -> Chart:
    return {"field": field, "type": "quantitative", "title": title or field, **more}


def ordered(field: str, title: str | None, names: Sequence[Any], **more: Any) -> Chart:
    return {"field": field, "type": "nominal", "title": title, "scale": {"domain": list(names)}, **more}


def coloured(field: str, names: Sequence[str]) -> Chart:
    """The legend lies under the chart, in as many columns as fit."""
    columns = max(1, 400 // (30 + 6 * max(map(len, names))))
    return ordered(field, None, names, legend=_BELOW | {"columns": columns} if any(names) else None)


def plain(values: Any, digits: int = 6) -> list[Any]:
    """As short JSON, with null for what is not finite. Whole numbers stay whole."""
    return [
        None if not math.isfinite(own) else int(own) if own.is_integer() else float(f"{own:.{digits}g}")
        for own in np.asarray(values, float).tolist()
    ]


def line(series: str, points: Floats) -> Record:
    """From a curve, which may have a band."""
    banded = points.shape[1] > LOW and (points[:, LOW] < points[:, HIGH]).any()
    record = {name: plain(points[:, place]) for place, name in enumerate(AXES)} | {"value": plain(points[:, VALUE])}
    band = {name: plain(points[:, place], 4) if banded else [] for name, place in (("low", LOW), ("high", HIGH))}
    return {"series": series, **record, **band}


def lines(title: str, caption: str, records: Sequence[Record], y_title: str, log: bool = False) -> Figure:
    """`log` takes effect where all values are positive, and span a factor of ten."""
    values = [own for record in records for name in ("value", "low") for own in record[name] if own is not None]
    log = log and min(values) > 0 and max(values) > 10 * min(values)
    scale = {"type": "log", "nice": False, "padding": 8} if log else {"zero": False}
    colour = coloured("series", list(dict.fromkeys(record["series"] for record in records)))
    y = {"scale": scale, "axis": {"format": "~s" if max(map(abs, values)) >= 1e4 else "~g"}}
    dots = min(len(record["value"]) for record in records) <= _SPARSE
    band = {"y": number("low", y_title, **y), "y2": {"field": "high"}}
    curve = {"y": number("value", y_title, **y), "tooltip": [{"field": "series"}, number("value")]}
    layers = [
        {"mark": {"type": "area", "opacity": 0.18}, "encoding": band},
        {"mark": {"type": "line", "strokeWidth": 1.6, "point": dots and {"size": 18}}, "encoding": curve},
    ]
    banded = any(own is not None for record in records for own in record["low"])
    return Figure(title, caption, records, {"encoding": {"color": colour}, "layer": layers[not banded :]}, timed=True)


def heat_map(
    title: str,
    caption: str,
    rows: tuple[str, Sequence[str]],
    columns: tuple[str, Sequence[str]],
    values: Floats,
    unit: str,
) -> Figure:
    """`rows` and `columns` are each a title and its labels. A cell of NaN stays blank."""
    records = [
        {"row": label, "column": [columns[1][place] for place in known.tolist()], "value": plain(own[known], 4)}
        for label, own in zip(rows[1], values, strict=True)
        if len(known := np.flatnonzero(np.isfinite(own)))
    ]
    reach = float(np.nanmax(np.abs(values)))
    signed = np.nanmin(values) < 0 < np.nanmax(values)
    scale = {"scheme": "redblue", "domain": [-reach, reach]} if signed else {"scheme": "blues"}
    encoding = {
        "x": ordered("column", *columns, axis={"labelAngle": -45 if max(map(len, columns[1])) > 4 else 0}),
        "y": ordered("row", *rows),
        "color": number("value", unit, scale=scale, legend={"gradientLength": 100}),
        "tooltip": [
            {"field": "row", "title": rows[0]},
            {"field": "column", "title": columns[0]},
            number("value", unit),
        ],
    }
    chart = {"width": 340, "height": min(300, max(110, 26 * len(rows[1]))), "mark": "rect", "encoding": encoding}
    return Figure(title, caption, records, chart)


def intervals(title: str, caption: str, records: Sequence[Record], unit: str, kind: str) -> Figure:
    """Each record has a `name`, a `value`, `low`, `high`, and a field named `kind`, which gives its colour."""
    few, names = len(records) <= 20, [record["name"] for record in records]
    across, along = ("y", "x") if few else ("x", "y")
    shared = {
        across: ordered("name", None, names, axis={"labelAngle": 0 if few else -45, "labelLimit": 220}),
        "tooltip": [{"field": "name"}, number("value", unit), number("low"), number("high")],
    }
    if kind != "name":
        shared["color"] = coloured(kind, list(dict.fromkeys(record[kind] for record in records)))
    scale = {"zero": False, "padding": 10}
    dot = {"type": "circle", "opacity": 1, "size": 50 if few else 14}
    layers = [
        {"mark": "rule", "encoding": {along: number("low", unit, scale=scale), f"{along}2": {"field": "high"}}},
        {"mark": dot, "encoding": {along: number("value", unit, scale=scale)}},
    ]
    size = {"width": 340, "height": max(80, 18 * len(records))} if few else {}
    known = any(record["low"] is not None for record in records)
    return Figure(title, caption, records, {**size, "encoding": shared, "layer": layers[not known :]})


def bars(title: str, caption: str, values: Mapping[str, float], unit: str) -> Figure:
    records = [{"name": name, "value": own} for name, own in zip(values, plain(list(values.values()), 4), strict=True)]
    encoding = {
        "y": ordered("name", None, list(values)),
        "x": number("value", unit),
        "tooltip": [number("value", unit)],
    }
    return Figure(
        title, caption, records, {"width": 360, "height": 28 * len(values), "mark": "bar", "encoding": encoding}
    )
