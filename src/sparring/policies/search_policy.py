"""The policy that searches before each move, guided by other policies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from sparring.envs.contract import Spaces
from sparring.errors import ConfigError
from sparring.policies.contract import Actor, ActorContext, Policy, SeatActor
from sparring.policies.trust import Trust
from sparring.references import Reference


class TeamMixture(NamedTuple):
    """How a strategy plays one team."""

    agents: tuple[str, ...]
    members: tuple[Policy, ...]
    weights: tuple[float, ...]


class Exploration(NamedTuple):
    """The settings of a search that plays for a learner. They are options of `alphazero`."""

    value_scale: float
    opening: float


@dataclass(frozen=True, eq=False)
class SearchPolicy(Policy):
    seats: tuple[Spaces, ...]
    #: The policy that guides its own team's moves.
    base: Policy
    simulations: int
    #: The policies that guide each team's moves, and a team that is missing plays uniformly. None stands for the
    #: line-ups that it plays in: it then responds to every team that no learner's search plays.
    guides: tuple[TeamMixture, ...] | None = None
    #: Whether the game hides something, so that the search must not read the true state.
    is_hidden: bool = False
    #: None plays the best move, or with hidden information the probabilities as they are.
    temperature: float | None = None
    #: The probability of taking a uniformly random action instead.
    epsilon: float = 0.0
    greedy: bool = False
    version: int = 0
    exploration: Exploration | None = None

    @classmethod
    def of(cls, base: Policy, simulations: int, **settings: Any) -> Self:
        return cls(base.seats, without_search(base), simulations, version=base.version, **settings)

    def make_seat_actor(self, seat: int) -> SeatActor:
        raise ConfigError("this strategy has a member that searches, and needs its game. Open it with sparring.load.")

    @classmethod
    def make_actor(cls, policies: Mapping[int, Self], context: ActorContext) -> Actor:
        from sparring.policies.search_actor import SearchActor

        return SearchActor(policies, context)

    def parts(self) -> list[Policy]:
        """Return the distinct policies that it is guided by, starting with its own."""
        return list(dict.fromkeys([self.base, *(member for team in self.guides or () for member in team.members)]))

    def serialize(self) -> dict[str, Any]:
        from sparring.policies.files import serialize_policies

        assert self.guides is not None
        names = {part: str(number) for number, part in enumerate(self.parts())}
        settings = {
            name: getattr(self, name) for name in ("simulations", "is_hidden", "temperature", "epsilon", "greedy")
        }
        return {
            "kind": "search",
            "settings": settings,
            "guides": [
                [agents, [names[member] for member in members], weights] for agents, members, weights in self.guides
            ],
            "parts": serialize_policies({name: part for part, name in names.items()}),
        }

    @classmethod
    def deserialize(cls, seats: tuple[Spaces, ...], data: dict[str, Any], trust: Trust) -> Self:
        from sparring.policies.files import deserialize_policies

        parts = deserialize_policies(data["parts"], trust)
        guides = tuple(
            TeamMixture(tuple(agents), tuple(parts[name] for name in names), tuple(weights))
            for agents, names, weights in data["guides"]
        )
        return cls(seats, parts["0"], guides=guides, **data["settings"])

    def copy(self) -> Self:
        """Only a learner's own search has a base that changes."""
        return self if self.guides is not None else replace(self, base=self.base.copy())

    def code(self) -> list[Reference]:
        from sparring.policies.user_policy import class_reference

        return [code for part in self.parts() for code in filter(None, [class_reference(part), *part.code()])]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts())


def without_search(policy: Policy) -> Policy:
    return policy.base if isinstance(policy, SearchPolicy) else policy
