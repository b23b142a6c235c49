"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import gc
import io
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
        named = bool(given) and not _is_setting(given[0])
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


def _is_setting(word: str) -> bool:
    # A path may hold an equals sign, as the cells of a grid often do.
    return bool(re.match(r"[\w.]+=", word)) and not os.path.exists(re.split("[@#]", word)[0])  # noqa: PTH110


def _settings(words: list[str] | None, *keys: str) -> dict[str, Any]:
    from sparring.run import layers, venue

    return layers.only(layers.from_arguments(words or []), *keys or venue.Venue.KEYS)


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
        result = sparring.exploit(strategy, trust=trust, **_settings(overrides))
    emit(result, as_json, text.exploit)


@app.command("eval")
def evaluate(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[STRATEGY]... [KEY=VALUE]...", show_default=False)
    ] = None,
    team: Annotated[
        list[str] | None, typer.Option(metavar="TEAM=STRATEGY", help="Fix who plays a team.", show_default=False)
    ] = None,
    episodes: Annotated[int, typer.Option(help="Episodes for each line-up.")] = 100,
    greedy: Annotated[bool, typer.Option("--greedy", help="Every network takes its likeliest action.")] = False,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Play strategies against each other, and give means with confidence intervals.

    \b
    sparring eval runs/tag
    sparring eval runs/tag --team agent=random --episodes 1000
    sparring eval runs/tag@best runs/older seed=1

    One strategy plays every team, and several are seated in every way.
    """
    with diverted(quiet):
        with reporting(BAD_INPUT):
            from sparring.run.matches import Matches, Play
            from sparring.run.venue import Venue

            given = _settings([word for word in words or [] if _is_setting(word)], *Venue.KEYS, "seed")
            for name, equals, strategy in (word.partition("=") for word in team or []):
                if not (name and equals and strategy):
                    raise sparring.ConfigError(f"--team is '{name}{equals}{strategy}', but should be TEAM=STRATEGY.")
                teams = given.setdefault("teams", {})
                teams[name] = (teams[name] if isinstance(teams.get(name), dict) else {}) | {"policy": strategy}
            play = Play.parse({"episodes": episodes, "greedy": greedy, "seed": given.pop("seed", 0)}, "")
            matches = Matches([word for word in words or [] if not _is_setting(word)], given, play, trust)
        with reporting(FAILED):
            result = matches.play()
    emit(result, as_json, text.evaluation)


@app.command()
def check(env: str, overrides: Overrides = None, as_json: Json = False, quiet: Quiet = False) -> None:
    """Play an environment, and say what would break or mislead training. Exits 2 if it cannot be trained on.

    \b
    sparring check my_game.py:MyEnv env.size=8
    """
    with diverted(quiet), reporting(BAD_INPUT):
        named = _settings([f"env={env.removeprefix('env=')}"])
        result = sparring.check(named["env"], **_settings(overrides, "env", "teams"))
    emit(result, as_json, text.checkup)
    raise typer.Exit(0 if result["ok"] else BAD_INPUT)


@app.command()
def export(
    strategy: str,
    file: Path,
    overrides: Overrides = None,
    agent: Annotated[str | None, typer.Option(help="For ONNX, the one agent to export.", show_default=False)] = None,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a strategy, with its whole mixture, to one file.

    \b
    sparring export runs/leduc leduc.safetensors
    sparring export runs/tag@best#agent prey.onnx
    """
    with diverted(quiet), reporting(BAD_INPUT):
        result = sparring.export(strategy, file, agent=agent, trust=trust, **_settings(overrides))
    emit(result, as_json, text.export)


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
    # Imports make many lasting objects, which the collector would scan again and again.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="sparring")
