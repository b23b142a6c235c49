"""Runtimes: where work runs. Each is one file, and one line of this table."""

from sparring.options import Catalog

RUNTIMES = Catalog(
    "runtime", {name: f"sparring.runtimes.{name}:{name.capitalize()}" for name in ("inline", "process", "ray")}
)
