"""One HTML file that holds its figures and the library that draws them, and may fetch nothing."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import importlib.resources
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import platformdirs

from sparring import storage
from sparring.errors import Error
from sparring.reports.curves import AXES
from sparring.reports.figures import Figure, Section

#: Every page begins so, and only such a file is replaced.
MARK = b"<!doctype html>\n<!-- A report by Sparring -->"


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


class Page(NamedTuple):
    title: str
    about: str
    facts: Mapping[str, str]
    sections: Sequence[Section]
    tables: Sequence[Table]
    #: Shown as they are, each under its title.
    texts: Mapping[str, str]

    @property
    def figures(self) -> list[Figure]:
        return [figure for section in self.sections for figure in section.figures]

    def html(self, axis: str) -> bytes:
        """It opens with its curves drawn against `axis`."""
        import jinja2

        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        template = importlib.resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        charts = [{"spec": figure.spec(axis), "timed": figure.timed} for figure in self.figures]
        axes = {name: Figure.x(name) for name in AXES}
        text = environment.from_string(template).render(
            page=self, charts=charts, axes=axes, axis=axis, library=_library()
        )
        return MARK + b"\n" + text.encode(errors="backslashreplace")


@functools.cache
def _library() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script. Bundling them takes seconds, so it is kept in the user's cache."""
    cached = platformdirs.user_cache_path("sparring") / f"vega-{importlib.metadata.version('vl-convert-python')}.js"
    with contextlib.suppress(OSError):
        return cached.read_text(encoding="utf-8")
    import vl_convert

    script = vl_convert.javascript_bundle().replace("</script", r"<\/script")  # type: ignore[call-arg]
    with contextlib.suppress(Error):
        storage.make_room(cached)
        storage.write_atomically(cached, script, shared=True)
    return script
