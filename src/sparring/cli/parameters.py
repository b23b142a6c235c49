"""The arguments and flags that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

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
