"""Merging the orders of a shuffle that play alike.

A deck of 52 cards has too many orders to list, but a game may look only at the top three. Two positions are
interchangeable if swapping their cards never changes play, as holds within the unused rest of a deck and within a
sorted hand. Only the ways to deal the cards to the groups of such positions are then told apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

from sparring.envs.simulators.draws import Draws, Shuffler, in_turn
from sparring.envs.trees.size import TooLarge

#: A kind of shuffle: how many items there are, and how many of them are drawn.
Kind = tuple[int, int]
#: The groups of interchangeable positions.
Groups = Sequence[Sequence[int]]
#: `play(seed, shuffler)` plays one episode at random, and returns all that it showed.
Play = Callable[[int, Shuffler], Hashable]

#: A shuffle with no more orders than this is always listed in full.
_FEW_ORDERS = 24
#: Testing the positions of a larger deck than this would take too long.
_LARGEST_DECK = 256


def grouped(groups: Mapping[Kind, Groups], scramble: int = 0) -> Shuffler:
    """Return a shuffler that tells apart only the deals to these groups. Within a group, cards are in order.

    Each `scramble` above 0 gives them an arbitrary order instead, which differs from deal to deal.
    """

    def shuffle(draws: Draws, size: int, count: int) -> list[int]:
        if (size, count) not in groups:
            return in_turn(draws, size, count)
        remaining, order = list(range(size)), [0] * size
        hands = [_deal(draws, remaining, len(positions)) for positions in groups[size, count]]
        rng = draws.uncounted(scramble)
        for positions, hand in zip(groups[size, count], hands, strict=True):
            for position, card in zip(positions, rng.sample(hand, len(hand)) if scramble else hand, strict=True):
                order[position] = card
        return order[:count]

    return shuffle


def find_groups(play: Play, episodes: int, max_deals: float) -> dict[Kind, Groups]:
    """Group the positions of each kind of shuffle that the game makes, by swapping cards in that many episodes."""
    seeds_of: dict[Kind, dict[int, None]] = {}

    def note_kinds(draws: Draws, size: int, count: int) -> list[int]:
        if math.perm(size, min(count, _FEW_ORDERS)) > _FEW_ORDERS and count > 1:
            seeds_of.setdefault((size, count), {})[seed] = None
        return _swapping(None, 0, 0)(draws, size, count)

    shown = []
    for seed in range(episodes):
        shown.append(play(seed, note_kinds))

    def are_interchangeable(kind: Kind, one: int, other: int) -> bool:
        return all(play(seed, _swapping(kind, one, other)) == shown[seed] for seed in seeds_of[kind])

    return {kind: _group(kind, are_interchangeable, max_deals) for kind in seeds_of if kind[0] <= _LARGEST_DECK}


def _group(kind: Kind, are_interchangeable: Callable[[Kind, int, int], bool], max_deals: float) -> Groups:
    size, count = kind
    groups = [list(range(count, size))] if count < size else []
    # Games deal from one end of a deck. Starting at both ends soon shows when there are too many deals.
    positions = sorted(range(count), key=lambda position: min(position, count - 1 - position))
    for done, position in enumerate(positions, 1):
        groups.sort(key=len, reverse=True)
        if (group := next((each for each in groups if are_interchangeable(kind, position, each[0])), None)) is None:
            groups.append(group := [])
        group.append(position)
        sizes = sorted(map(len, groups))
        sizes[-1] += count - done
        if math.factorial(size) // math.prod(map(math.factorial, sizes)) > max_deals:
            raise TooLarge(max_deals)
    return sorted(groups, key=len)


def _swapping(kind: Kind | None, one: int, other: int) -> Shuffler:
    def shuffle(draws: Draws, size: int, count: int) -> list[int]:
        order = in_turn(draws, size, size if size <= _LARGEST_DECK else count)
        if (size, count) == kind:
            order[one], order[other] = order[other], order[one]
        return order[:count]

    return shuffle


def _deal(draws: Draws, remaining: list[int], count: int) -> list[int]:
    """Draw a set of `count` cards, and take them out of `remaining`."""
    number, hand = draws.choose(math.comb(len(remaining), count)), list[int]()
    for seen, card in enumerate(remaining, 1):
        if len(hand) < count:
            if number < (with_card := math.comb(len(remaining) - seen, count - len(hand) - 1)):
                hand.append(card)
            else:
                number -= with_card
    remaining[:] = [card for card in remaining if card not in hand]
    return hand
