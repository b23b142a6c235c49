"""Settings from a recipe, a file, the command line or Python, brought to one form and merged.

In that form, keys are nested and never dotted, and a component is a mapping with its `name`. A component's options that
came as text stay `Word`s until it is known which component they are for, and so what type each has.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sparring.arguments.words import Word, without_words
from sparring.config import yaml_io
from sparring.config.components import inherited_options
from sparring.errors import ConfigError, missing_file, suggestion, unknown_key, user_path
from sparring.learners import LEARNERS
from sparring.recipes import recipes
from sparring.references import Reference, is_reference

SettingsDict = dict[str, Any]
Key = tuple[str, ...]

#: The key below `teams` that holds `teams=each` or `teams=one`, beside the settings of the named teams.
DIVISION = "*"
_COMPONENTS = ("env", "method", "learner", "model", "runtime")
_MODEL_PARTS = (("model", "head"), ("model", "critic"))
_TEAM_KEY = re.compile(r"(.+?)\.(agents|learner|model|share|policy)(?:\.(.+))?")
#: Mappings that are replaced whole: giving one limit drops the others.
_REPLACED_WHOLE = (("stop",), ("method", "response"), ("method", "period"), ("method", "initial"))
#: On the command line, the values of these settings are not parsed as YAML.
_TEXT_KEYS = (("out",), ("env",), ("env", "name"))
#: Settings that are names, even where they look like numbers.
_NAME_KEYS = (("out",), ("score", "team"), *(("log", "wandb", key) for key in ("project", "entity", "name", "group")))


def from_experiment(experiment: Any) -> SettingsDict:
    """The settings of an experiment, which is a recipe's name, a file or a mapping."""
    if experiment is None or isinstance(experiment, Mapping):
        return from_mapping(experiment or {})
    if not isinstance(experiment, str | os.PathLike):
        raise ConfigError(f"the experiment is {experiment!r:.80}, but should be a recipe's name, a file or a mapping.")
    path = user_path(experiment)
    if not path.is_file() and str(experiment).lower() in recipes():
        path = recipes()[str(experiment).lower()]
    if path.is_dir():
        raise ConfigError(
            f"'{path}' is a folder. To continue a run, use `sparring resume`; to repeat one, name its config.yaml."
        )
    if not path.exists():
        if path.suffix or path.parent != Path():
            hint = f" To name an environment, write env={experiment}." if not path.suffix or ":" in path.name else ""
            raise ConfigError(f"{missing_file('the file', path)}{hint}")
        raise ConfigError(f"'{experiment}' is neither a recipe nor a file. {suggestion(str(experiment), recipes())}")
    return from_file(path, words=True)


def from_file(path: Path, words: bool = False) -> SettingsDict:
    """The settings in a file. Set `words` for one that a user wrote. A run's config.yaml has typed values already."""
    entries = list(_entries(yaml_io.read_file(path, words), ()))
    lines: dict[Key, int | None] = {}
    for key, _, line in entries:
        if key in lines:
            raise ConfigError(f"'{path}', line {line}: repeats the key '{'.'.join(key)}', from line {lines[key]}.")
        lines[key] = line
    return _nest((key, _resolve_beside(value, path)) for key, value, _ in entries)


def from_mapping(*mappings: Mapping[str, Any]) -> SettingsDict:
    """The settings in nested or dotted mappings. Where a key is repeated, the last value is used."""
    return _nest((key, value) for mapping in mappings for key, value, _ in _entries(mapping, ()))


def from_arguments(arguments: Iterable[str]) -> SettingsDict:
    """The settings in `key=value` arguments. Where a key is repeated, the last value is used."""
    settings = []
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals or not key:
            raise ConfigError(f"'{argument}' should be key=value, as in learner.lr=3e-4.")
        settings.append({key: read_value(key, text)})
    return from_mapping(*settings)


def merge(base: SettingsDict, override: SettingsDict, prefix: Key = ()) -> SettingsDict:
    """`base`, updated recursively from `override`. `prefix` is the key under which both lie."""
    names_both = _is_component(prefix) and "name" in override and "name" in base
    if names_both and not _same_name(override["name"], base["name"]):
        base = inherited_options(prefix[-1], base, override["name"])
    is_env_option = prefix[:1] == ("env",) and prefix not in (("env",), ("env", "kwargs"))
    redivides_teams = prefix == ("teams",) and DIVISION in override
    changes_schedule_kind = "learner" in prefix and _mixes_schedules({*base, *override})
    is_replaced = prefix in _REPLACED_WHOLE or is_env_option or redivides_teams or changes_schedule_kind
    merged = {} if is_replaced else dict(base)
    for key, value in override.items():
        are_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value, (*prefix, key)) if are_mappings else value
    return merged


def _mixes_schedules(keys: set[str]) -> bool:
    return "patience" in keys and not keys.isdisjoint({"steps", "shape"})


def only(layer: SettingsDict, *keys: str) -> SettingsDict:
    """Return `layer`, or refuse it if it has any other key than these."""
    for key in layer.keys() - keys:
        raise unknown_key(key, keys)
    return layer


def _same_name(one: Any, other: Any) -> bool:
    names = (Reference.of(name).name if is_reference(name) else str(name).lower() for name in (one, other))
    return len({LEARNERS.aliases.get(name, name) for name in names}) == 1


def differences(one: Any, other: Any, prefix: Key = ()) -> Iterator[tuple[Key, Any, Any]]:
    """The keys at which two sets of settings differ, with both values."""
    if isinstance(one, dict) and isinstance(other, dict):
        if _is_component(prefix) and one.get("name") != other.get("name"):
            yield (*prefix, "name"), one.get("name"), other.get("name")
            return
        one, other = ({str(key): value for key, value in settings.items()} for settings in (one, other))
        for key in one | other:
            yield from differences(one.get(key), other.get(key), (*prefix, key))
    elif _comparable(one) != _comparable(other):
        yield prefix, one, other


def _comparable(value: Any) -> str:
    """The value as JSON, in which 5 and 5.0 are written alike."""
    return json.dumps(json.loads(json.dumps(value), parse_float=lambda text: _whole(float(text))))


def _whole(number: float) -> float:
    return int(number) if number.is_integer() else number


def read_value(key: str, text: str) -> Any:
    """Parse a number, a flag, null, a list, a mapping or a quoted string as YAML. Anything else stays text.

    Each scalar is a `Word`, so that it can still be read as the type that is declared for it.
    """
    if tuple(key.split(".")) in _TEXT_KEYS and not text.startswith("{"):
        return text
    if text.startswith(("[", "{", '"', "'")) or re.fullmatch(r"[-+.]?[\w.+-]*\w\.?|~", text, re.ASCII):
        return yaml_io.parse(text, f"the value of '{key}'", words=True)
    return Word.of(text, text)


def without_team(key: Key) -> Key:
    """`key` without a leading `teams.NAME`."""
    return key[2:] if key[:1] == ("teams",) else key


def _is_component(key: Key) -> bool:
    key = without_team(key)
    return (len(key) == 1 and key[0] in _COMPONENTS) or key in _MODEL_PARTS


def _is_option(key: Key) -> bool:
    """Whether `key` lies among the options of a component."""
    parts = without_team(key)
    names_component = _is_component(key) or (key[-1] == "name" and _is_component(key[:-1]))
    return len(parts) > 1 and parts[0] in _COMPONENTS and not names_component


def _split(key: str, prefix: Key) -> Key:
    """The parts of a dotted key. A team's name, and any key under `kwargs`, may itself hold dots."""
    if prefix == ("teams",) and (match := _TEAM_KEY.fullmatch(key)):
        return (*prefix, match[1], match[2], *(match[3].split(".") if match[3] else ()))
    if prefix in (("env", "kwargs"), ("method", "initial")):
        return (*prefix, key)
    head, dot, rest = key.partition(".")
    return _split(rest, (*prefix, head)) if dot else (*prefix, head)


def _entries(mapping: Mapping[Any, Any], prefix: Key) -> Iterator[tuple[Key, Any, int | None]]:
    """Each setting in a nested or dotted mapping, as its full key, its value, and its line if it came from a file."""
    for name, value in mapping.items():
        is_team = prefix == ("teams",) and isinstance(value, Mapping) and not _TEAM_KEY.fullmatch(str(name))
        key = (*prefix, str(name)) if is_team else _split(str(name), prefix)
        line = getattr(mapping, "lines", {}).get(str(name))
        if not (isinstance(value, Mapping) or _is_option(key)):
            is_name = key in _NAME_KEYS and isinstance(value, Word) and value.value is not None
            value = str(value) if is_name else without_words(value)
        # The options of an environment belong to its constructor, so they are passed on as they are.
        opaque = key[0] == "env" and len(key) > 1 and key != ("env", "kwargs")
        if isinstance(value, Mapping) and value and not opaque:
            yield from _entries(value, key)
        elif value is None and len(key) == 1 and key != ("learner",):
            continue
        elif value is None and key[-2:] in _MODEL_PARTS:
            yield key, None, line
        elif _is_component(key) and not isinstance(value, Mapping):
            yield (*key, "name"), "none" if value is None else _name_component(value, key), line
        elif key == ("teams",) and not isinstance(value, Mapping):
            yield (*key, DIVISION), value, line
        elif key[0] == "env" or key[-1] == "name":
            yield key, _name_component(value, key[:-1]), line
        else:
            yield key, _name_callables(value, ".".join(key)), line


def _name_component(value: Any, component: Key) -> Any:
    return value if len(component) <= 1 or component[0] == "env" else _name_callables(value, ".".join(component))


def _name_callables(value: Any, place: str) -> Any:
    """Wrap each callable in a `Reference` that is named after its key, which tells two lambdas apart."""
    if isinstance(value, list | tuple):
        return [_name_callables(item, f"{place}[{number}]") for number, item in enumerate(value)]
    return Reference.of(value, place) if callable(value) else value


def _nest(entries: Iterable[tuple[Key, Any]]) -> SettingsDict:
    layer: SettingsDict = {}
    for key, value in entries:
        node = layer
        for depth, part in enumerate(key[:-1]):
            if not isinstance(node.get(part, {}), dict):
                outer = ".".join(key[: depth + 1])
                raise ConfigError(f"'{outer}' is given a value, so '{'.'.join(key)}' cannot be given too.")
            # A copy, since the mapping there may be one that the user passed in.
            node[part] = dict(node.get(part, {}))
            node = node[part]
        node[key[-1]] = dict(value) if isinstance(value, yaml_io.Document) else value
    return layer


def _resolve_beside(value: Any, file: Path) -> Any:
    """A `file.py:attr` that is not in the current folder is looked for beside the file that names it."""
    if isinstance(value, list):
        return [_resolve_beside(item, file) for item in value]
    if isinstance(value, str) and is_reference(value) and (named := Reference.of(value).file) and not named.exists():
        moved = Reference.of(str(file.parent / value))
        return moved.name if moved.file and moved.file.exists() else value
    return value
