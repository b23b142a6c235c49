"""Using a suite's package, which the user may not have."""

from __future__ import annotations

import contextlib
import importlib
import io
import random
from collections.abc import Iterator
from typing import Any

from sparring.errors import ConfigError, missing_extra


def require(module: str, suite: str, how: str | None = None) -> Any:
    """`how` says how to install it, if the suite's extra is not enough."""
    try:
        # Many greet the user, or warn of the old Gym, in every worker.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return importlib.import_module(module)
    except ImportError as error:
        need = f"the suite '{suite}' needs a package: {error}"
        raise (ConfigError(f"{need}. {how}") if how else missing_extra(need, suite)) from None


@contextlib.contextmanager
def drawing_from(seed: int) -> Iterator[None]:
    """Seed Python's shared generator for a package that draws from it, and then give it back as it was."""
    theirs = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(theirs)
