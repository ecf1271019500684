"""What the full-text index holds: keyed digests of the starts of words.

Starts, because both databases skip quickly through a whole term's grants, but gather every grant of a prefix first.
Digests, because neither forgets a term when its last grant goes. Terms only narrow a search, and the stored words
decide it, so two that collide do no harm.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sendlatch_sidecar.store.interface import Query

_MAX_START = 24
# Few grants share a long start of an id or a number, so a term for each of its lengths would only take room.
_LENGTHS_WITH_DIGITS = frozenset({*range(1, 13), 16, _MAX_START})
# PostgreSQL takes 1 MiB of terms for a row. An email has under two for each of its 65,536 characters.
_DIGEST_CHARACTERS = 7


class Terms:
    """Remembers the words that it has seen, so it is kept only for one search or one lot of grants."""

    def __init__(self, key: str) -> None:
        self._keyed = hashlib.blake2s(key=key.encode()[:32], digest_size=4)
        self._known: dict[tuple[str, str], list[str]] = {}

    def of_grant(self, tenant: str, actor: str, task: str, words: str) -> set[str]:
        fields = [f"tenant {tenant}", f"actor {actor}", f"task {task}"]
        fields += [f"actors {actor[:length]}" for length in range(_MAX_START + 1)]
        terms = set(map(self._digest, fields))
        for before, word in pairwise(["", *words.split()]):
            terms.update(self._starts("", word))
            if before.endswith("."):
                terms.update(self._starts(before, word))
        return terms

    def of_search(self, query: Query, phrases: Sequence[str]) -> list[list[str]]:
        """A grant that matches has a term of each list."""
        fields = {"tenant": query.tenant, "actor": query.actor, "task": query.task}
        needed = [[self._digest(f"{name} {value}")] for name, value in fields.items() if value]
        if query.actors:
            starts = {re.split("[*?]", pattern)[0][:_MAX_START] for pattern in query.actors}
            needed.append([self._digest(f"actors {start}") for start in starts])
        for phrase in phrases:
            for before, word in list(pairwise(phrase.split())) or [("", phrase)]:
                needed.append(self._starts(before, word)[-1:])
        return needed

    def _starts(self, before: str, word: str) -> list[str]:
        if (before, word) not in self._known:
            self._known[before, word] = [self._digest(before + start) for start in _starts(word.rstrip("."))]
        return self._known[before, word]

    def _digest(self, text: str) -> str:
        digest = self._keyed.copy()
        digest.update(text.encode())
        return digest.hexdigest()[:_DIGEST_CHARACTERS]


def _starts(word: str) -> Iterator[str]:
    for length in range(1, min(len(word), _MAX_START) + 1):
        if length in _LENGTHS_WITH_DIGITS or word[: length - 1].isalpha():
            yield word[:length]
