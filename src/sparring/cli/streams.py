"""Keeping standard output for results, and turning errors into messages and exit statuses."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import typer

from sparring.errors import ConfigError, Error

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


@contextlib.contextmanager
def diverted(quiet: bool) -> Iterator[None]:
    """Send whatever is printed, even by native code, to standard error; or nowhere, if `quiet`."""
    sys.stdout.flush()
    results, sink = os.dup(1), os.open(os.devnull, os.O_WRONLY) if quiet else os.dup(2)
    os.dup2(sink, 1)
    try:
        with contextlib.nullcontext() if quiet else contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        # C's own buffer would otherwise be emptied at exit, into the results.
        with contextlib.suppress(OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).fflush(None)
        os.dup2(results, 1)
        os.close(results)
        os.close(sink)


@contextlib.contextmanager
def reporting(status: int) -> Iterator[None]:
    """Exit with `status` on an error. A mistake in the settings is bad input whenever it is found."""
    try:
        yield
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT if isinstance(error, ConfigError) else status) from None
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None


def emit(result: Any, as_json: bool, describe: Callable[[Any], str]) -> None:
    print(json.dumps(result, indent=2) if as_json else describe(result), flush=True)
