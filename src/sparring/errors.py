"""The errors that Sparring raises, and the pieces that their messages share."""

from __future__ import annotations

import contextlib
import difflib
import linecache
import os
import re
import sysconfig
import traceback
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sparring import remote_files


class Error(Exception):
    """The base of every error that Sparring raises. The message names the cause."""


class ConfigError(Error):
    """A setting, file or name that the user gave cannot be used."""


class EnvError(Error):
    """The environment raised, or broke its contract."""


class EnvRaised(EnvError):
    """The environment's code raised an exception, which may be transient."""


class NoTree(Error):
    """A game cannot be made into a tree. The message is a clause that says why, and what would change that."""


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` most resembles, in any letter case, if one does."""
    folded = {candidate.lower(): candidate for candidate in valid}
    matches = difflib.get_close_matches(name.lower(), folded, n=1, cutoff=0.5)
    return folded[matches[0]] if matches else None


def suggestion(name: str, valid: Iterable[str], listed: int = 16) -> str:
    """A sentence that names the nearest valid name, and all of them if they are few."""
    names = sorted(valid)
    best = nearest(name, names)
    sentences = [f"Did you mean '{best}'?"] if best else []
    if 0 < len(names) <= listed and names != [best]:
        sentences.append(f"Choices: {', '.join(names)}.")
    return " ".join(sentences)


def known_name(kind: str, name: str, valid: Collection[str]) -> str:
    """The valid name that equals `name` in any letter case. Raises a `ConfigError` if there is none."""
    if name in valid:
        return name
    for candidate in valid:
        if candidate.lower() == name.lower():
            return candidate
    raise unknown(kind, name, valid)


def unknown(kind: str, name: str, valid: Iterable[str]) -> ConfigError:
    """The error for a name that is not among `valid`."""
    return ConfigError(f"unknown {kind} '{name}'. {suggestion(name, valid)}".rstrip())


def unknown_key(key: str, valid: Iterable[str], parent: str = "", owner: str = "") -> ConfigError:
    """The error for a setting that does not exist. `parent` is the dotted path above `key`."""
    path = f"{parent}.{key}" if parent else key
    for_owner = f" for '{owner}'" if owner else ""
    names = list(valid)
    hint = suggestion(key, names) if names else "It has no options."
    return ConfigError(f"unknown key '{path}'{for_owner}. {hint}".rstrip())


def unknown_env_key(key: str, env: str, valid: Iterable[str]) -> ConfigError:
    return unknown_key(key, [*valid, "time_limit"], "env", env)


def missing_extra(need: str, extra: str) -> ConfigError:
    return ConfigError(f'{need}. In a clone of Sparring: pip install ".[{extra}]"')


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path that the user gave, with `~` expanded. A path that the system cannot look up is refused."""
    try:
        path = Path(name).expanduser()
        path.exists()
    except (OSError, RuntimeError) as error:
        raise ConfigError(f"the path '{name}' cannot be used: {getattr(error, 'strerror', None) or error}") from None
    return path


def missing_file(kind: str, path: Path) -> ConfigError:
    """The error for a path that does not exist. It suggests the most similar name in the same folder."""
    try:
        best = nearest(path.stem, [other.stem for other in path.parent.iterdir() if other.suffix == path.suffix])
    except OSError:
        best = None
    hint = f" Did you mean '{path.with_name(best + path.suffix)}'?" if best else ""
    return ConfigError(f"{kind} '{path}' does not exist.{hint}")


@contextlib.contextmanager
def explain_os_error(failure: str, advice: str = "", kind: type[Error] = ConfigError) -> Iterator[None]:
    """Turn an `OSError` into a message of three parts: the `failure`, the system's reason, and the `advice`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}. {advice}".rstrip()) from error


def users_frames(stack: Iterable[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    """The frames that lie in the user's code. If there are none, those in any library other than Sparring."""
    package = str(Path(__file__).parent)
    libraries = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
    frames = [frame for frame in stack if not frame.filename.startswith((package, "<frozen"))]
    return [frame for frame in frames if not frame.filename.startswith(libraries)] or frames


def describe_exception(error: BaseException) -> str:
    """`error`, followed by the lines of the user's code that led to it."""
    # Numba colours its messages.
    lines = [re.sub("\x1b\\[[0-9;]*m", "", f"{type(error).__name__}: {error}")]
    for frame in users_frames(traceback.extract_tb(error.__traceback__))[-8:]:
        lines.append(f'  File "{remote_files.original(frame.filename)}", line {frame.lineno}, in {frame.name}')
        if source := linecache.getline(frame.filename, frame.lineno or 0).strip():
            lines.append(f"    {source}")
    return "\n".join(lines)
