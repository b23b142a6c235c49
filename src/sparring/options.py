"""How a component declares its options: once, with a type, a default and a line of help."""

from __future__ import annotations

import copy
import functools
import hashlib
import os
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import pydantic
from pydantic_core import ErrorDetails

from sparring.arguments.words import Word
from sparring.errors import ConfigError, known_name, suggestion, unknown_key
from sparring.references import Reference, is_reference, references_in, unnamed

#: An environment's option that takes more characters than this is data, and is not copied into the settings.
_LONGEST_RECORDED = 10_000


def option(default: Any, help: str, *, fixed: bool = False, rate: bool = False, **bounds: Any) -> Any:
    """Declare an option, with its default, its help, and any of pydantic's bounds, such as `ge=0`.

    A `fixed` option shapes saved state, so it cannot change once a run has begun. A `rate` option may be given a
    `Schedule` or a `Plateau` in place of a number.
    """
    if rate:
        help += " May be a schedule."
    return pydantic.Field(default, description=help, json_schema_extra={"fixed": fixed, "rate": rate}, **bounds)


class Options(pydantic.BaseModel):
    """The base of every set of options. Instances are immutable, and refuse unknown keys.

    A subclass gives inherited options other defaults as keywords: `class Options(PPO.Options, epochs=1)`.
    """

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, protected_namespaces=()
    )

    _defaults: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls, **defaults: Any) -> None:
        """Accept the keywords. They are applied later, once pydantic has collected the fields."""

    @classmethod
    def __pydantic_init_subclass__(cls, **defaults: Any) -> None:
        cls._defaults = defaults
        # Among several bases, pydantic takes a field from the first that has it, though a later one changed it.
        for base in reversed(cls.__mro__):
            for name, value in vars(base).get("_defaults", {}).items():
                cls.model_fields[name] = declared = copy.copy(cls.model_fields[name])
                declared.default = value

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _check_flags_and_case(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if info.field_name not in cls.model_fields:
            return value
        allowed = list(_leaves(cls.model_fields[info.field_name or ""].annotation))
        items = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(item, bool) for item in items) and bool not in allowed and Any not in allowed:
            raise ValueError("cannot be true or false")
        if isinstance(value, str) and value.lower() in allowed:
            return value.lower()
        return value

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _allow_schedule(cls, value: Any, validate: Callable[[Any], Any], info: pydantic.ValidationInfo) -> Any:
        if not (isinstance(value, Mapping | Schedule | Plateau) and cls._has_flag(info.field_name or "", "rate")):
            return validate(value)
        kind = Plateau if "patience" in dict(value) else Schedule
        schedule = kind.parse(dict(value), f"{(info.context or {}).get('key')}.{info.field_name}")
        validate(max(schedule.start, schedule.end))
        return schedule

    def at(self, steps: int) -> Self:
        """A copy of these options, in which each schedule is replaced by its value after that many steps."""
        values = {name: schedule.value(steps) for name, schedule in self if isinstance(schedule, Schedule)}
        return self.model_copy(update=values) if values else self

    def for_length(self, steps: int) -> Self:
        """A copy for a learner that will train for that many steps. Schedules that have no length get that one."""
        schedules = {name: value for name, value in self if isinstance(value, Schedule) and value.steps is None}
        fitted = {name: schedule.model_copy(update={"steps": steps}) for name, schedule in schedules.items()}
        return self.model_copy(update=fitted) if fitted else self

    @property
    def follows_budget(self) -> bool:
        """Whether any of these options depends on how long the learner will train."""
        return self.for_length(1) is not self

    @classmethod
    def parse(cls, values: Any, key: str) -> Self:
        """Validate what the user gave under `key`."""
        try:
            return cls.model_validate(values, context={"key": key})
        except pydantic.ValidationError as error:
            # Pydantic reports each member of a union, and the first is enough.
            lines: dict[str, str] = {}
            for detail in error.errors():
                owner, keys = _locate(cls, detail["loc"])
                path = ".".join(filter(None, [key, *keys]))
                lines[path] = lines.get(path) or _explain(owner, keys, path, detail)
            raise ConfigError("\n".join(lines.values())) from None

    @classmethod
    def is_fixed(cls, name: str) -> bool:
        return cls._has_flag(name, "fixed")

    @classmethod
    def _has_flag(cls, name: str, flag: str) -> bool:
        extra = getattr(cls.model_fields.get(name), "json_schema_extra", None)
        return isinstance(extra, dict) and bool(extra.get(flag))

    @classmethod
    def describe(cls) -> dict[str, dict[str, Any]]:
        """Each option's default and help."""
        return {
            name: {"default": None if info.is_required() else serialize(info.default), "help": info.description}
            for name, info in cls.model_fields.items()
        }

    def serialize(self) -> dict[str, Any]:
        """The options as values that YAML and JSON can hold."""
        return {name: serialize(value) for name, value in self}


class Schedule(Options):
    """A rate that moves from `start` to `end`, and then stays at `end`."""

    start: float = option(..., "The value at the start of training.", ge=0)
    end: float = option(0.0, "The value at the end of the schedule, and after it.", ge=0)
    steps: int | None = option(None, "How many of the learner's steps that takes; null for its whole budget.", ge=1)
    shape: Literal["linear", "geometric"] = option("linear", "Whether it moves by equal amounts or by equal factors.")

    @pydantic.field_validator("shape")
    @classmethod
    def _needs_positive_ends(cls, shape: str, info: pydantic.ValidationInfo) -> str:
        if shape == "geometric" and 0 in (info.data.get("start"), info.data.get("end")):
            raise ValueError("needs a start and an end that are above 0")
        return shape

    def value(self, steps: int) -> float:
        """It stays at `start` until its length is known."""
        share = min(1, steps / self.steps) if self.steps else 0
        if self.shape == "geometric":
            return float(self.start * (self.end / self.start) ** share)
        return self.start + (self.end - self.start) * share

    def serialize(self) -> dict[str, Any]:
        return self.model_dump(exclude={"shape"} if self.shape == "linear" else None)


class Plateau(Options):
    """A rate that is lowered whenever the score stops rising. Only a run knows the score, so it sets the value."""

    start: float = option(..., "The value at the start of training.", ge=0)
    end: float = option(0.0, "The rate is never lowered below this value.", ge=0)
    factor: float = option(0.5, "The rate is multiplied by this each time it is lowered.", gt=0, lt=1)
    patience: int = option(..., "The rate is lowered after this many learner steps without a better score.", ge=1)

    def value(self, times_lowered: int) -> float:
        return max(min(self.start, self.end), self.start * self.factor**times_lowered)


def serialize(value: Any, code: bool = True) -> Any:
    """`value` as data that YAML and JSON can hold.

    Any other object becomes its importable name if `code` is true, and otherwise a placeholder that names its type.
    """
    if isinstance(value, Options):
        return value.serialize()
    if isinstance(value, Word):
        value = value.value
    if not code and isinstance(value, str | list | tuple | Mapping) and len(repr(value)) > _LONGEST_RECORDED:
        return unnamed(value)
    if isinstance(value, Mapping):
        return {
            key if type(key) in (bool, int, float) else str(key): serialize(item, code) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [serialize(item, code) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    return Reference.of(value).name if code else unnamed(value)


def _leaves(annotation: Any) -> Iterator[Any]:
    """The simple types and literal values that an annotation is built from."""
    if typing.get_origin(annotation) is None and not isinstance(annotation, types.UnionType):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _leaves(argument)


def _locate(model: type[Options], location: tuple[int | str, ...]) -> tuple[type[Options], list[str]]:
    """The innermost class of options that `location` reaches, and the keys on the way to the invalid value."""
    keys: list[str] = []
    for part in map(str, location):
        keys.append(part)
        declared = model.model_fields.get(part)
        leaves = _leaves(declared.annotation) if declared else ()
        nested = [leaf for leaf in leaves if isinstance(leaf, type) and issubclass(leaf, Options)]
        if not nested:
            break
        model = nested[0]
    return model, keys


def _explain(owner: type[Options], keys: list[str], path: str, detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        return str(unknown_key(keys[-1], owner.model_fields, path.removesuffix(keys[-1]).removesuffix(".")))
    if detail["type"] == "missing":
        return f"'{path}' is required."
    if detail["type"] == "model_type":
        example = f"{path}.{next(iter(owner.model_fields), 'key')}=..."
        return f"'{path}' is {detail['input']!r}, but should be a mapping, as in {example}"
    reason = detail["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", unable")[0]
    hint = ""
    if detail["type"] == "literal_error":
        choices = _leaves(owner.model_fields[keys[-1]].annotation)
        hint = suggestion(str(detail["input"]), [c for c in choices if isinstance(c, str)], listed=0)
    return f"'{path}' is {detail['input']!r}, but {reason}. {hint}".rstrip()


@dataclass(frozen=True, eq=False)
class Component:
    """A chosen learner, method, model or runtime, with its options. It may be built in, or be the user's class."""

    #: The name that the settings gave: an entry of a catalog, or the user's code.
    given: str | Reference
    #: Where its class is. The class itself may not be importable by name, so it is never sent to a worker.
    source: Reference
    options: Any
    #: An array that the game supplies, and that is no setting: the observations that a table has rows for.
    data: Any = None

    @property
    def name(self) -> str:
        return self.given if isinstance(self.given, str) else self.given.name

    @property
    def cls(self) -> Any:
        return self.source.load()

    def serialize(self) -> dict[str, Any]:
        return {"name": self.name, **self.options.serialize()}

    @functools.cached_property
    def _identity_key(self) -> tuple[Any, ...]:
        # Two classes from a notebook may have one name, and two files one path at different times.
        references = references_in([self.given, dict(self.options)])
        code = [(id(reference.carried), reference.source) for reference in references]
        return repr(self.serialize()), self.data is not None and hashlib.sha256(self.data.data).digest(), *code

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Component) and self._identity_key == other._identity_key

    def __hash__(self) -> int:
        return hash(self._identity_key[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.given, self.source, dict(self.options), self.data)


def _rebuild(given: str | Reference, source: Reference, options: dict[str, Any], data: Any) -> Component:
    return Component(given, source, source.load().Options.model_construct(**options), data)


@dataclass(frozen=True)
class Catalog:
    """The components of one kind, as `name: "module:Class"`. A class is imported when it is chosen."""

    kind: str
    entries: Mapping[str, str]
    #: The class that wraps the user's class, if that is not itself a component.
    wrapper: str | None = None
    #: Other names for some entries.
    aliases: Mapping[str, str] = field(default_factory=dict)

    def choose(self, settings: Mapping[str, Any], key: str) -> Component:
        """The component that `{name: ..., **options}` asks for."""
        options = dict(settings)
        name, source = self.find(options.pop("name"), key)
        declared = source.load().Options
        if options and not declared.model_fields:
            raise unknown_key(next(iter(options)), (), key, name if isinstance(name, str) else name.name)
        return Component(name, source, declared.parse(options, key))

    def canonical(self, name: str) -> str:
        """The entry that a name or an alias stands for."""
        return known_name(self.kind, self.aliases.get(name.lower(), name), self.entries)

    def find(self, name: Any, key: str) -> tuple[str | Reference, Reference]:
        """The name as a run records it, and a reference to the class that declares its options."""
        if isinstance(name, str) and not is_reference(name):
            name = self.canonical(name)
            source = Reference(self.entries[name])
        elif isinstance(name, str | Reference) or callable(name):
            name = source = Reference.of(name)
            if self.wrapper and name.load() is not None:
                source = Reference(self.wrapper)
        else:
            raise ConfigError(f"'{key}' is {name!r}, but should be a name. See `sparring list {self.kind}s`.")
        declared = getattr(source.load(), "Options", None)
        if not (isinstance(declared, type) and issubclass(declared, Options)):
            raise ConfigError(f"'{source.name}' is not a {self.kind}: it declares no Options class.")
        return name, source
