"""Looking into and calling the objects that a user's environment is made of."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sparring.errors import EnvError, Error, describe_exception

#: The attributes under which wrappers keep the environment that they wrap.
_WRAPPED = ("env", "aec_env")


def layers_of(env: Any) -> Iterator[Any]:
    """Yield an object and everything that it wraps, outermost first."""
    visited = set()
    while env is not None and id(env) not in visited:
        visited.add(id(env))
        yield env
        attributes = getattr(env, "__dict__", {})
        env = next((attributes[name] for name in _WRAPPED if hasattr(attributes.get(name), "step")), None)


def unwrapped(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def by_name(values: Mapping[Any, Any] | None) -> dict[str, Any]:
    """Key a dict by agent name. An agent may have any hashable id, and its name is that id as text."""
    return {str(agent): value for agent, value in (values or {}).items()}


def parameter_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def can_call(method: Callable[..., Any], *arguments: Any, if_unknown: bool) -> bool:
    """Whether `method` takes these arguments. A method written in C may have no signature."""
    try:
        inspect.signature(method).bind(*arguments)
    except (TypeError, ValueError) as error:
        return if_unknown and isinstance(error, ValueError)
    return True


def close(env: Any) -> None:
    with as_env_error("closing the environment"):
        if callable(method := getattr(env, "close", None)):
            method()


@contextlib.contextmanager
def as_env_error(activity: str) -> Iterator[None]:
    """Report an exception in the block as an `EnvError` that says that `activity` raised it."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise EnvError(f"{activity} raised {describe_exception(error)}") from error
