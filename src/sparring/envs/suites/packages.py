"""Importing a suite's package, which the user may not have."""

from __future__ import annotations

import contextlib
import importlib
import io
from typing import Any

from sparring.errors import ConfigError


def require(module: str, suite: str, how: str | None = None) -> Any:
    """`how` says how to install it, if the suite's extra is not enough."""
    try:
        # Many greet the user, or warn of the old Gym, in every worker.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return importlib.import_module(module)
    except ImportError as error:
        how = how or f'In a clone of Sparring: pip install ".[{suite}]"'
        raise ConfigError(f"the suite '{suite}' needs a package: {error}. {how}") from None
