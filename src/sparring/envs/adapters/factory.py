"""Calling the user's class or function, with the arguments that it asks for."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sparring.envs.adapters.game import parameter_names
from sparring.errors import EnvError, Error, blame, unknown_env_key
from sparring.references import Reference

#: A constructor that has one of these parameters is told which copy it is.
INDEX_PARAMETERS = ("index", "copy_index", "env_index")
#: One whose first parameter is one of these gets all the options in it, as in RLlib.
CONFIG_PARAMETERS = ("config", "env_config")


class EnvConfig(dict[str, Any]):
    """The options, with the two attributes by which RLlib's environments tell their copies apart."""

    worker_index = 0
    vector_index = 0


@dataclass(frozen=True)
class Factory:
    name: str
    maker: Callable[..., Any] | Reference
    options: Mapping[str, Any]

    @property
    def parameters(self) -> list[str]:
        return parameter_names(self._load())

    def takes(self, option: str) -> bool:
        declared = inspect.signature(self._load()).parameters
        takes_any = any(own.kind is own.VAR_KEYWORD for own in declared.values())
        return option in declared or takes_any or next(iter(declared), None) in CONFIG_PARAMETERS

    def default(self, parameter: str) -> Any:
        """What one of the `parameters` is when it is not offered, or None."""
        declared = inspect.signature(self._load()).parameters[parameter].default
        return self.options.get(parameter, None if declared is inspect.Parameter.empty else declared)

    def make(self, index: int, **offered: Any) -> Any:
        """Copy number `index`. The constructor is given those of the `offered` arguments that it has."""
        maker, wanted = self._load(), self.parameters
        offered = dict.fromkeys(INDEX_PARAMETERS, index) | {"copies": 1} | offered
        arguments = {name: value for name, value in offered.items() if name in wanted} | dict(self.options)
        try:
            if not (wanted and wanted[0] in CONFIG_PARAMETERS and isinstance(self.default(wanted[0]), Mapping | None)):
                return maker(**arguments)
            return _make_with_config(maker, wanted, arguments, index)
        except Error:
            raise
        except Exception as error:
            raise self._explain(maker, error) from error

    def _load(self) -> Callable[..., Any]:
        return self.maker.load() if isinstance(self.maker, Reference) else self.maker

    def _explain(self, maker: Callable[..., Any], error: Exception) -> Error:
        refused = re.search(r"unexpected keyword argument '(\w+)'|takes no arguments", str(error))
        key = refused and (refused[1] or next(iter(self.options), None))
        if not (isinstance(error, TypeError) and key and key in self.options):
            return EnvError(f"making env '{self.name}' raised {blame(error)}")
        # A maker that only passes its options on may list them as `keywords()`.
        listed = getattr(maker, "keywords", None)
        known = ["compile", "kwargs", *(listed() if callable(listed) else parameter_names(maker))]
        return unknown_env_key(key, self.name, known)


def _make_with_config(maker: Callable[..., Any], wanted: list[str], arguments: dict[str, Any], index: int) -> Any:
    default = inspect.signature(maker).parameters[wanted[0]].default
    given = dict(arguments.get(wanted[0]) or {}) | {key: own for key, own in arguments.items() if key not in wanted}
    if not given and default is None:
        # With nothing to say, None is left to mean what the constructor wants, if that can do without a config.
        try:
            return maker(**arguments)
        except (AttributeError, TypeError) as error:
            if "NoneType" not in str(error):
                raise
    config = EnvConfig({**default, **given} if isinstance(default, Mapping) else given)
    config.worker_index = index
    return maker(**{key: own for key, own in arguments.items() if key in wanted} | {wanted[0]: config})
