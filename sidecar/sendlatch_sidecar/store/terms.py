"""What the full-text index holds: keyed digests of the starts of words.

Starts, because both databases skip quickly through a whole term's grants, but gather every grant of a prefix first.
Digests, because neither forgets a term when its last grant goes. Terms only narrow a search, and the stored words
decide it, so two that collide do no harm.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from sendlatch_sidecar.store.interface import Query

_MAX_START = 24
# Few grants share a long start of an id or a number, so a term for each of its lengths would only take room.
_LENGTHS_WITH_DIGITS = frozenset({*range(1, 13), 16, _MAX_START})
# PostgreSQL takes 1 MiB of terms for a row. An email has under two for each of its 65,536 characters.
_DIGEST_CHARACTERS = 7


def _actor_term(pattern: str) -> str:
    start, *wildcards = re.split("[*?]", pattern)
    return f"actors {start[:_MAX_START]}" if wildcards else f"actor {pattern}"


class Terms:
    """Remembers the words that it has seen, so it is kept only for one search or one lot of grants."""

    def __init__(self, key: str) -> None:
        self._keyed = hashlib.blake2s(key=key.encode()[:32], digest_size=4)
        self._starts, self._of_fields = cache(self._digest_starts), cache(self._digest_fields)

    def of_grant(self, tenant: str, actor: str, task: str, words: str) -> set[str]:
        each = words.split()
        joined = [self._starts(word, before) for before, word in pairwise(each) if before[-1] == "."]
        return set().union(self._of_fields(tenant, actor, task), *map(self._starts, each), *joined)

    def of_search(self, query: Query, phrases: Sequence[str]) -> list[list[str]]:
        """A grant that matches has a term of each list."""
        fields = {"tenant": query.tenant, "actor": query.actor, "task": query.task}
        needed = [self._digests([f"{name} {value}"]) for name, value in fields.items() if value]
        if query.actors:
            needed.append(self._digests(set(map(_actor_term, query.actors))))
        for phrase in phrases:
            for before, word in list(pairwise(phrase.split())) or [("", phrase)]:
                needed.append(self._starts(word, before)[-1:])
        return needed

    def _digest_fields(self, tenant: str, actor: str, task: str) -> list[str]:
        starts = {f"actors {actor[:length]}" for length in range(_MAX_START + 1)}
        return self._digests([f"tenant {tenant}", f"actor {actor}", f"task {task}", *starts])

    def _digest_starts(self, word: str, before: str = "") -> list[str]:
        word = word.rstrip(".")
        lengths = range(1, min(len(word), _MAX_START) + 1)
        return self._digests(
            [before + word[:n] for n in lengths if n in _LENGTHS_WITH_DIGITS or word[: n - 1].isalpha()]
        )

    def _digests(self, texts: Iterable[str]) -> list[str]:
        found = []
        for text in texts:
            digest = self._keyed.copy()
            digest.update(text.encode())
            found.append(digest.hexdigest()[:_DIGEST_CHARACTERS])
        return found
