"""Whether two sets of patterns for actors have an actor in common."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product


def overlap(some: Iterable[str], others: Iterable[str]) -> bool:
    """Whether any actor could match one pattern of each."""
    return any(_overlap(one, other) for one, other in product(some, others))


@lru_cache(maxsize=4096)
def _overlap(one: str, other: str) -> bool:
    # How far into each pattern one name can have got.
    waiting, reached = [(0, 0)], set()
    while waiting:
        if (place := waiting.pop()) in reached or place[0] > len(one) or place[1] > len(other):
            continue
        reached.add(place)
        at, there = place
        pair = {one[at : at + 1], other[there : there + 1]}
        if "*" in pair:
            waiting += [(at + 1, there), (at, there + 1)]
        elif len(pair) == 1 or "?" in pair:
            waiting.append((at + 1, there + 1))
    return (len(one), len(other)) in reached
