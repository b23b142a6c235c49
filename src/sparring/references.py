"""The user's own code, named as `file.py:attr` or `package.module:attr`, or given as an object."""

from __future__ import annotations

import functools
import hashlib
import importlib
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from sparring.errors import ConfigError, Error, blame, missing_file, suggestion

_NAME = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<attribute>[^\W\d][\w.]*)")
_UNNAMED = "<object "
_importing: list[Path] = []


def is_reference(name: object) -> bool:
    """Whether `name` stands for the user's code, and not for something in the package."""
    return not isinstance(name, str) or bool(_NAME.fullmatch(name)) or name.startswith(_UNNAMED)


@dataclass(frozen=True)
class Reference:
    """A name for a piece of the user's code that means the same in every process.

    An object with no importable name is carried along, and travels to workers by value.
    """

    name: str
    carried: Any = field(default=None, compare=False)
    #: The file to import in place of the one named, which is gone.
    stand_in: Path | None = field(default=None, compare=False)

    @classmethod
    def of(cls, given: Any) -> Reference:
        if isinstance(given, Reference):
            return given
        if not isinstance(given, str):
            return cls(_name_of(given), given)
        match = _NAME.fullmatch(given)
        if match and match["module"].endswith(".py"):
            path = Path(match["module"]).expanduser().resolve()
            reference = cls(f"{path}:{match['attribute']}")
            # Importing the running script again would start its training again.
            main = sys.modules["__main__"]
            if Path(getattr(main, "__file__", None) or "").resolve() == path and not _importing:
                return cls(reference.name, _attribute(main, match["attribute"], str(path)))
            return reference
        return cls(given)

    @property
    def file(self) -> Path | None:
        """The `file.py` that the name points into, if it does."""
        module = self.name.rpartition(":")[0]
        return Path(module) if module.endswith(".py") else None

    def load(self) -> Any:
        if self.carried is not None:
            return self.carried
        if self.name.startswith(_UNNAMED):
            raise ConfigError(
                f"{self.name} was given as a Python object with no importable name. Pass it again, "
                "as in sparring.resume(path, env=MyEnv)."
            )
        module, _, attribute = self.name.rpartition(":")
        try:
            loaded = _import_file(self.stand_in or self.file) if self.file else _import_module(module)
        except Error:
            raise
        except Exception as error:
            raise ConfigError(f"importing '{module}' raised {blame(error)}") from error
        return _attribute(loaded, attribute, module)


def refuse_while_importing() -> None:
    """Stop a file that starts a run at its top level from starting one whenever it is imported."""
    if _importing:
        raise ConfigError(
            f"'{_importing[-1]}' starts a run when it is imported. Put that call under "
            "`if __name__ == '__main__':`, or move the parts that it names to a file of their own."
        )


def _name_of(thing: Any) -> str:
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    if module and name and module != "__main__" and "<" not in name:
        holder = sys.modules.get(module)
        found = functools.reduce(lambda at, part: getattr(at, part, None), name.split("."), holder)
        if found is thing:
            return f"{module}:{name}"
    return unnamed(thing)


def unnamed(thing: Any) -> str:
    """How an object with no importable name is recorded."""
    return f"{_UNNAMED}{getattr(thing, '__name__', None) or type(thing).__name__}>"


def is_unnamed(name: object) -> bool:
    return isinstance(name, str) and name.startswith(_UNNAMED)


def _attribute(module: ModuleType, dotted: str, label: str) -> Any:
    found: Any = module
    for part in dotted.split("."):
        if not hasattr(found, part):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise ConfigError(f"'{label}' has no '{dotted}'. {suggestion(part, public, listed=0)}".rstrip())
        found = getattr(found, part)
    return found


def _import_module(name: str) -> ModuleType:
    if name in sys.modules:
        return sys.modules[name]
    # A script finds modules in the current folder, so the command does too.
    if (here := str(Path.cwd())) not in sys.path and "" not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise ConfigError(
                f"module '{name}' cannot be found. Install it, or name a file, as in 'my_game.py:MyEnv'."
            ) from None
        raise


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise missing_file("the file", path)
    # The digest keeps two files of one name apart, and reloads a file that was edited.
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    module = ModuleType(name)
    module.__file__ = str(path)
    sys.modules[name] = module
    _importing.append(path)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        _importing.pop()
    return module
