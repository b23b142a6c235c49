"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import gc
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sparring
from sparring.cli import text
from sparring.cli.streams import BAD_INPUT, FAILED, diverted, emit, reporting
from sparring.cli.words import is_setting, read_experiment, read_play, read_settings
from sparring.errors import user_path

if TYPE_CHECKING:
    from sparring.run.live import LiveRun

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)]
Experiment = Annotated[list[str] | None, typer.Argument(metavar="[RECIPE|FILE] [KEY=VALUE]...", show_default=False)]
Teams = Annotated[
    list[str] | None, typer.Option(metavar="TEAM=STRATEGY", help="Fix who plays a team.", show_default=False)
]
Greedy = Annotated[bool, typer.Option("--greedy", help="Every network takes its likeliest action.")]
Csv = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the ratings.", show_default=False)]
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
def train(words: Experiment = None, trust: Trust = False, as_json: Json = False, quiet: Quiet = False) -> None:
    """Run an experiment.

    \b
    sparring train leduc-psro stop.seconds=120
    sparring train env=openspiel/kuhn_poker method=psro learner=ppo out=runs/kuhn
    sparring train experiment.yaml seed=3

    `sparring list settings` shows the keys.
    """

    def begin() -> "LiveRun":
        from sparring.run import layers, opening

        return opening.begin(layers.merge(*read_experiment(words)), quiet, trust)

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


@app.command()
def sweep(
    words: Experiment = None,
    over: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="A key, and its values.", show_default=False)
    ] = None,
    seeds: Annotated[int, typer.Option(help="Runs for each setting.")] = 1,
    index: Annotated[int | None, typer.Option(help="Run only this cell, from 0.", show_default=False)] = None,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Train a grid of runs in one folder. Run again, it finishes what is missing. Exits 1 if a cell failed.

    \b
    sparring sweep kuhn-psro --over learner=ppo,dqn --seeds 3 out=runs/learners
    sparring sweep experiment.yaml --over learner.lr=1e-3,3e-4 --over "model.hidden=[64,64],[32]"
    """
    with diverted(quiet):
        with reporting(BAD_INPUT):
            from sparring.run import sweep_grid
            from sparring.run.sweeps import Extent, Sweep

            extent = Extent.parse({"seeds": seeds, "index": index}, "")
            grid = Sweep(*read_experiment(words), sweep_grid.from_arguments(over or []), extent, quiet, trust)
        with reporting(FAILED):
            result = grid.finish()
    emit(result, as_json, text.sweep)
    raise typer.Exit(FAILED if result["failed"] else 0)


def _train(begin: Callable[[], "LiveRun"], as_json: bool, quiet: bool) -> None:
    with diverted(quiet):
        with reporting(BAD_INPUT):
            run = begin()
        with reporting(FAILED):
            run.finish()
    emit({"path": str(run.path), **run.summary}, as_json, text.summary)


@app.command()
def exploit(
    strategy: str,
    overrides: Overrides = None,
    train: Annotated[bool, typer.Option("--train", help="Train responses, even where exact ones are known.")] = False,
    episodes: Annotated[int | None, typer.Option(help="Episodes that measure each trained response.")] = None,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """How much a best response gains: exactly where the game's tree fits, and otherwise by training one.

    \b
    sparring exploit runs/leduc
    sparring exploit random env=openspiel/kuhn_poker
    sparring exploit runs/tag learner=mappo stop.steps=2_000_000
    """
    with diverted(quiet), reporting(BAD_INPUT):
        from sparring.run.exploit import KEYS

        settings = read_settings(overrides, *KEYS)
        result = sparring.exploit(strategy, train=train, episodes=episodes, quiet=quiet, trust=trust, **settings)
    emit(result, as_json, text.exploit)


@app.command("eval")
def evaluate(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[STRATEGY]... [KEY=VALUE]...", show_default=False)
    ] = None,
    team: Teams = None,
    episodes: Annotated[int, typer.Option(help="Episodes for each line-up.")] = 100,
    greedy: Greedy = False,
    csv: Csv = None,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Play strategies against each other, and give means with confidence intervals.

    \b
    sparring eval runs/tag
    sparring eval runs/tag --team agent=random --episodes 1000
    sparring eval runs/tag@best runs/older random seed=1

    One strategy plays every team. Several play a tournament with sides swapped, and are rated.
    """
    with diverted(quiet):
        with reporting(BAD_INPUT):
            from sparring.run.matches import Matches

            given, play = read_play([word for word in words or [] if is_setting(word)], team, episodes, greedy)
            names = [word for word in words or [] if not is_setting(word)]
            matches = Matches(names, given, play, trust, csv and user_path(csv).absolute())
        with reporting(FAILED):
            result = matches.play()
    emit(result, as_json, text.evaluation)


@app.command()
def solve(
    table: Path,
    kind: Annotated[str | None, typer.Option(help="zero-sum, symmetric, win-rates, wins or results.")] = None,
    decimal: Annotated[str | None, typer.Option(help="point or comma, where the numbers leave it open.")] = None,
    solver: Annotated[str | None, typer.Option(help="What finds the equilibrium.")] = None,
    alpha: Annotated[float | None, typer.Option(help="The strength of selection in alpha-rank.")] = None,
    population: Annotated[int | None, typer.Option(help="The size of a population in alpha-rank.")] = None,
    csv: Csv = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Give the equilibrium and rankings of a payoff table, a table of win rates, or a list of match results.

    \b
    sparring solve payoffs.csv
    sparring solve dilemma.csv --kind symmetric
    sparring solve matches.csv --csv ratings.csv

    The first line of the result says how the file was read.
    """
    options = {"kind": kind, "decimal": decimal, "solver": solver, "alpha": alpha, "population": population}
    with diverted(quiet), reporting(FAILED):
        result = sparring.solve(table, csv=csv, **{name: own for name, own in options.items() if own is not None})
    emit(result, as_json, text.solution)


@app.command()
def record(
    strategy: str,
    file: Path,
    overrides: Overrides = None,
    team: Teams = None,
    episodes: Annotated[int, typer.Option(help="Episodes to save.")] = 100,
    greedy: Greedy = False,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Save a strategy's play as demonstrations, in a .npz file.

    \b
    sparring record runs/spread demos.npz --episodes 1000 --greedy
    sparring record bots.py:expert demos.npz env=openspiel/kuhn_poker --team player_1=random

    The play of a team that is fixed with --team is not saved.
    """
    with diverted(quiet):
        with reporting(BAD_INPUT):
            from sparring.run.recording import Recording

            if is_setting(str(file)) and file.suffix != ".npz":
                raise sparring.ConfigError(f"name the file before '{file}', as in: sparring record STRATEGY demos.npz")
            given, play = read_play(overrides, team, episodes, greedy)
            recording = Recording(strategy, user_path(file).absolute(), given, play, trust)
        with reporting(FAILED):
            result = recording.save()
    emit(result, as_json, text.recording)


@app.command()
def check(env: str, overrides: Overrides = None, as_json: Json = False, quiet: Quiet = False) -> None:
    """Play an environment, and say what would break or mislead training. Exits 2 if it cannot be trained on.

    \b
    sparring check my_game.py:MyEnv env.size=8
    """
    with diverted(quiet), reporting(BAD_INPUT):
        named = read_settings([f"env={env.removeprefix('env=')}"])
        result = sparring.check(named["env"], **read_settings(overrides, "env", "teams"))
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
        result = sparring.export(strategy, file, agent=agent, trust=trust, **read_settings(overrides))
    emit(result, as_json, text.export)


@app.command()
def serve(
    strategy: str,
    overrides: Overrides = None,
    host: Annotated[str | None, typer.Option(help="127.0.0.1 by default. Any other needs $SPARRING_TOKEN.")] = None,
    port: Annotated[int | None, typer.Option(help="8765 by default; 0 takes a free one.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds after which a silent episode is dropped.")] = None,
    trust: Trust = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Answer simulators over HTTP with a strategy's actions, until Ctrl-C. It prints its address when it is ready.

    \b
    sparring serve runs/leduc --port 9000
    """
    options: dict[str, Any] = {"host": host, "port": port, "timeout": timeout}
    where = {name: own for name, own in options.items() if own is not None}
    with diverted(quiet), reporting(BAD_INPUT):
        server = sparring.serve(strategy, trust=trust, **where, **read_settings(overrides))
    emit({"url": server.url}, as_json, lambda result: result["url"])
    with diverted(quiet), reporting(FAILED), server:
        server.wait()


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
