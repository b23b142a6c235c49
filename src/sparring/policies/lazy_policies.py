"""A mapping of policies that loads them on demand."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from sparring.policies.contract import Policy


class LazyPolicies(Mapping[str, Policy]):
    """Loads each of the named policies when it is first asked for."""

    def __init__(
        self, names: Iterable[str], load: Callable[[str], Policy], searching: Collection[str] | None = None
    ) -> None:
        #: The names of those that search, if that is known without loading them.
        self.searching = searching
        self._policies: dict[str, Policy | None] = dict.fromkeys(names)
        self._load = load

    def __getitem__(self, name: str) -> Policy:
        if (policy := self._policies[name]) is None:
            policy = self._policies[name] = self._load(name)
        return policy

    def __iter__(self) -> Iterator[str]:
        return iter(self._policies)

    def __len__(self) -> int:
        return len(self._policies)
