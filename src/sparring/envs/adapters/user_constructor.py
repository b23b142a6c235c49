"""Calling the user's class or function, with the arguments that it asks for."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sparring.arguments.constructors import CONFIG_PARAMETERS, accepts, convert_arguments, declarations_of
from sparring.envs.user_objects import as_env_error, parameter_names
from sparring.errors import EnvError, Error, describe_exception, unknown_env_key
from sparring.references import Reference

#: A constructor that has one of these parameters is told which copy it is.
INDEX_PARAMETERS = ("index", "copy_index", "env_index")


class EnvConfig(dict[str, Any]):
    """The options, with the two attributes by which RLlib's environments tell their copies apart."""

    worker_index = 0
    vector_index = 0


@dataclass(frozen=True)
class UserConstructor:
    name: str
    maker: Callable[..., Any] | Reference
    options: Mapping[str, Any]
    #: Whether the maker returns one object every time, so that each copy must be a deep copy of it.
    returns_one_object: bool = False

    @property
    def parameters(self) -> list[str]:
        return parameter_names(self._load())

    def takes(self, option: str) -> bool:
        return accepts(self._load(), option)

    def default(self, parameter: str) -> Any:
        """Return the value that one of the `parameters` takes when it is not offered, or None."""
        declared = inspect.signature(self._load()).parameters[parameter].default
        return self.options.get(parameter, None if declared is inspect.Parameter.empty else declared)

    def identity(self) -> str:
        """Return text that changes with the options, and with any of the user's modules that the maker imports."""
        modules = self.maker.modules if isinstance(self.maker, Reference) else {}
        return repr([self.name, sorted(self.options.items()), sorted(module.digest for module in modules.values())])

    def make(self, index: int, **offered: Any) -> Any:
        """Make the copy with this index. The constructor gets those of the `offered` arguments that it declares."""
        env = self._call(index, offered)
        with as_env_error(f"copying env '{self.name}'"):
            return copy.deepcopy(env) if self.returns_one_object else env

    def _call(self, index: int, offered: dict[str, Any]) -> Any:
        maker, parameters = self._load(), self.parameters
        offered = dict.fromkeys(INDEX_PARAMETERS, index) | {"copies": 1} | offered
        arguments = {name: value for name, value in offered.items() if name in parameters}
        try:
            if parameters and parameters[0] in CONFIG_PARAMETERS:
                options = _with_record(maker, parameters, self.options)
                arguments |= convert_arguments(maker, options)
                if isinstance(arguments.get(parameters[0], self.default(parameters[0])), Mapping | None):
                    return _make_with_config(maker, parameters, arguments, index)
                return maker(**arguments)
            return maker(**arguments | convert_arguments(maker, self.options))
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
            return EnvError(f"making env '{self.name}' raised {describe_exception(error)}")
        # A maker that only passes its options on may list them as `keywords()`.
        listed = getattr(maker, "keywords", None)
        known = ["compile", "kwargs", *(listed() if callable(listed) else parameter_names(maker))]
        declared = declarations_of(maker)
        known += [key for name in CONFIG_PARAMETERS if name in declared for key in declared[name].members]
        return unknown_env_key(key, self.name, known)


def _with_record(maker: Callable[..., Any], parameters: list[str], options: Mapping[str, Any]) -> Mapping[str, Any]:
    """If the config is declared as a dataclass or a pydantic model, gather the options as its fields."""
    declared, config = declarations_of(maker).get(parameters[0]), options.get(parameters[0], {})
    if not (declared and declared.record and isinstance(config, dict)):
        return options
    fields = config | {key: value for key, value in options.items() if key not in parameters}
    if not fields and declared.default is not inspect.Parameter.empty:
        return options
    return {key: value for key, value in options.items() if key in parameters} | {parameters[0]: fields}


def _make_with_config(maker: Callable[..., Any], parameters: list[str], arguments: dict[str, Any], index: int) -> Any:
    default = inspect.signature(maker).parameters[parameters[0]].default
    declared = {key: value for key, value in arguments.items() if key in parameters}
    options = dict(arguments.get(parameters[0]) or {}) | {k: v for k, v in arguments.items() if k not in declared}
    if not options and default is None:
        # With no options, the default of None is tried first, since the constructor may give it a meaning.
        try:
            return maker(**arguments)
        except (AttributeError, TypeError) as error:
            if "NoneType" not in str(error):
                raise
    config = EnvConfig({**default, **options} if isinstance(default, Mapping) else options)
    config.worker_index = index
    return maker(**declared | {parameters[0]: config})
