"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import io
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sparring
from sparring.cli import text
from sparring.cli.streams import BAD_INPUT, FAILED, diverted, emit, reporting

if TYPE_CHECKING:
    from sparring.run.live import LiveRun

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Leave only errors on standard error.")]
Trust = Annotated[bool, typer.Option("--trust", help="Let a strategy import the code that it names.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sparring {sparring.__version__}")
        raise typer.Exit


@app.callback()
def _sparring(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Population-based multi-agent reinforcement learning. To see it work: sparring train kuhn-psro"""


@app.command()
def train(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[RECIPE|FILE] [KEY=VALUE]...", show_default=False)
    ] = None,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Run an experiment.

    \b
    sparring train leduc-psro stop.seconds=120
    sparring train env=openspiel/kuhn_poker method=psro learner=ppo out=runs/kuhn
    sparring train experiment.yaml seed=3

    `sparring list settings` shows the keys.
    """

    def begin() -> "LiveRun":
        from sparring.run import layers, opening

        given = words or []
        # A file's own name may hold an equals sign, as the cells of a grid often do.
        named = bool(given) and (not re.match(r"[\w.]+=", given[0]) or os.path.isfile(given[0]))  # noqa: PTH113
        base = layers.from_experiment(given[0] if named else None)
        return opening.begin(layers.merge(base, layers.from_arguments(given[named:])), quiet, trust)

    _train(begin, as_json, quiet)


@app.command()
def resume(
    run: Path, overrides: Overrides = None, trust: Trust = False, as_json: Json = False, quiet: Quiet = False
) -> None:
    """Go on with a run, perhaps with another stop or runtime."""

    def begin() -> "LiveRun":
        from sparring.run import layers, opening

        return opening.go_on(run, layers.from_arguments(overrides or []), quiet, trust)

    _train(begin, as_json, quiet)


def _train(begin: Callable[[], "LiveRun"], as_json: bool, quiet: bool) -> None:
    with diverted(quiet):
        with reporting(BAD_INPUT):
            run = begin()
        with reporting(FAILED):
            run.finish()
    emit({"path": str(run.path), **run.summary}, as_json, text.summary)


@app.command()
def exploit(
    strategy: str, overrides: Overrides = None, trust: Trust = False, as_json: Json = False, quiet: Quiet = False
) -> None:
    """Compute exactly how much a best response gains.

    \b
    sparring exploit runs/leduc
    sparring exploit random env=openspiel/kuhn_poker
    """
    with diverted(quiet), reporting(BAD_INPUT):
        from sparring.run import layers

        result = sparring.exploit(strategy, trust=trust, env=layers.env_only(layers.from_arguments(overrides or [])))
    emit(result, as_json, text.exploit)


@app.command("list")
def list_(
    what: Annotated[
        str | None, typer.Argument(metavar="[recipes|envs|learners|methods|models|runtimes|settings|RUN]")
    ] = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Show what there is, and its options; or a run's snapshots."""
    with diverted(quiet), reporting(BAD_INPUT):
        result = sparring.list(what)
    emit(result, as_json, text.listing)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="sparring")
