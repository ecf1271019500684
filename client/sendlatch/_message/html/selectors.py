"""CSS selectors, and the elements that they match.

Lexbor matches each compound, such as `td.total`. Combinators and :nth-child are followed here, because Lexbor takes
exponential time on the first and quadratic time on the second.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from tinycss2.nth import parse_nth

from sendlatch._message.html.budget import Budget
from sendlatch._message.html.declarations import text_of
from sendlatch._message.html.tags import names

_MAX_LENGTH = 300
_STRUCTURAL = names("root empty first-child last-child only-child first-of-type last-of-type only-of-type")
_COUNTING = names("nth-child nth-last-child nth-of-type nth-last-of-type")
_STATES = names("hover active focus focus-within focus-visible visited target checked disabled enabled")
_OLD_PSEUDO_ELEMENTS = names("before after first-line first-letter")


class Compound(NamedTuple):
    #: How it stands to the compound before it: " ", ">", "+" or "~".
    combinator: str
    css: str
    #: The name, step and offset of each :nth-child or the like.
    counts: tuple[tuple[str, int, int], ...]


class Selector(NamedTuple):
    text: str
    #: Empty if the selector is not understood.
    compounds: tuple[Compound, ...] = ()
    specificity: tuple[int, int, int] = (0, 0, 0)
    #: Classes and ids, in lower case, without which nothing can match.
    needs: frozenset[str] = frozenset()
    pseudo_element: str = ""
    #: It matches only while the reader points at something, has ticked a box, or the like.
    stateful: bool = False


class _NotUnderstood(Exception):
    pass


def parse(prelude: list[Any]) -> tuple[Selector, ...]:
    groups: list[list[Any]] = [[]]
    for token in prelude:
        if token == ",":
            groups.append([])
        else:
            groups[-1].append(token)
    return tuple(map(_selector, groups))


def _selector(tokens: list[Any]) -> Selector:
    well_formed = text_of(tokens, []) is not None
    text = "".join(token.serialize() for token in tokens).strip() if well_formed else ""
    pairs = zip([None, *tokens], tokens, strict=False)
    needs = frozenset(
        t.value.lower() for before, t in pairs if t.type == "hash" or (before == "." and t.type == "ident")
    )
    try:
        if 0 < len(text) <= _MAX_LENGTH:
            return _Parser(tokens).selector(text, needs)
    except _NotUnderstood:
        pass
    return Selector(text, needs=needs)


class _Parser:
    def __init__(self, tokens: list[Any]) -> None:
        self._tokens = tokens[::-1]
        self._ids = self._classes = self._types = 0
        self._pseudo_element = ""
        self._stateful = False

    def selector(self, text: str, needs: frozenset[str]) -> Selector:
        compounds: list[Compound] = []
        while True:
            combinator = ""
            while self._at_combinator():
                token = self._tokens.pop()
                if token.type != "whitespace":
                    if combinator or not compounds or not self._tokens:
                        raise _NotUnderstood
                    combinator = token.value
            if not self._tokens and not combinator:
                break
            if self._pseudo_element or not self._tokens:
                raise _NotUnderstood
            compounds.append(self._compound(combinator or " "))
        specificity = (self._ids, self._classes, self._types)
        return Selector(text, tuple(compounds), specificity, needs, self._pseudo_element, self._stateful)

    def _at_combinator(self) -> bool:
        return bool(self._tokens) and (self._tokens[-1].type == "whitespace" or self._tokens[-1] in (">", "+", "~"))

    def _next(self) -> Any:
        if not self._tokens:
            raise _NotUnderstood
        return self._tokens.pop()

    def _compound(self, combinator: str) -> Compound:
        css = ""
        counts: list[tuple[str, int, int]] = []
        while self._tokens and not self._at_combinator():
            token = self._next()
            if (token.type == "ident" or token == "*") and not css:
                self._types += token != "*"
                css = token.serialize()
            elif token.type == "hash" and token.is_identifier:
                self._ids += 1
                css += token.serialize()
            elif token.type == "[] block":
                self._classes += 1
                css += token.serialize()
            elif token == "." and (name := self._next()).type == "ident":
                self._classes += 1
                css += "." + name.serialize()
            elif token == ":":
                css = (css or "*") + self._pseudo(counts)
            else:
                raise _NotUnderstood
        return Compound(combinator, css, tuple(counts))

    def _pseudo(self, counts: list[tuple[str, int, int]]) -> str:
        token = self._next()
        doubled = token == ":"
        token = self._next() if doubled else token
        name = token.lower_value if token.type == "ident" else ""
        if name and (doubled or name in _OLD_PSEUDO_ELEMENTS):
            self._pseudo_element = name
            self._types += 1
            return ""
        if token.type == "function" and token.lower_name == "not":
            return self._negation(token.arguments)
        self._classes += 1
        if name in _STRUCTURAL:
            return f":{name}"
        if name in ("link", "any-link"):
            return ":any-link"
        if name in _STATES:
            self._stateful = True
            return ":any-link" if name == "visited" else ""
        if token.type == "function" and token.lower_name in _COUNTING and (count := _count(token.arguments)):
            counts.append((token.lower_name, *count))
            return ""
        raise _NotUnderstood

    def _negation(self, tokens: list[Any]) -> str:
        inner = _Parser(tokens).selector("", frozenset())
        if len(inner.compounds) != 1 or inner.compounds[0].counts or inner.pseudo_element:
            raise _NotUnderstood
        self._ids += inner.specificity[0]
        self._classes += inner.specificity[1]
        self._types += inner.specificity[2]
        self._stateful |= inner.stateful
        return "" if inner.stateful else f":not({inner.compounds[0].css})"


def _count(tokens: list[Any]) -> tuple[int, int] | None:
    try:
        count: tuple[int, int] | None = parse_nth(tokens)
    except (StopIteration, AttributeError):  # tinycss2 raises these on an argument that stops short.
        return None
    return count


class Matcher:
    def __init__(self, tree: LexborHTMLParser, budget: Budget) -> None:
        self._tree = tree
        self._budget = budget
        self._found: dict[str, list[LexborNode]] = {}

    def could_match(self, selector: Selector) -> bool:
        return selector.needs <= self._names

    def matches(self, selector: Selector) -> set[int] | None:
        """The `mem_id` of each element. None if the selector is not understood."""
        matched: set[int] | None = None
        for compound in selector.compounds:
            try:
                nodes = self._select(compound.css)
            except SelectolaxError:
                return None
            self._budget.spend(len(nodes) * (1 + len(compound.counts)))
            for name, step, offset in compound.counts:
                nodes = [node for node in nodes if _is_nth(self._places[node.mem_id][name], step, offset)]
            if matched is None:
                matched = {node.mem_id for node in nodes}
            else:
                matched = set(self._related(nodes, compound.combinator, matched))
            if not matched:
                break
        return matched

    def _select(self, css: str) -> list[LexborNode]:
        if css not in self._found:
            self._budget.spend(self._search_cost * (1 + len(css) // 30))
            self._found[css] = self._tree.css(css)
            self._budget.spend(3 * len(self._found[css]))
        return self._found[css]

    def _related(self, nodes: list[LexborNode], combinator: str, earlier: set[int]) -> Iterator[int]:
        step = self._parents if combinator in " >" else self._previous
        leads_there = dict.fromkeys(earlier, True) | {0: False}
        for node in nodes:
            path = [step.get(node.mem_id, 0)]
            if combinator in " ~":
                while path[-1] not in leads_there:
                    path.append(step.get(path[-1], 0))
                leads_there.update(dict.fromkeys(path, leads_there[path[-1]]))
            if leads_there.get(path[0]):
                yield node.mem_id
        self._budget.spend(len(leads_there) // 2)

    @cached_property
    def _elements(self) -> list[LexborNode]:
        return self._tree.css("*")

    @cached_property
    def _search_cost(self) -> int:
        return 5 + len(self._elements) // 20 + len(self._tree.raw_html) // 1000

    @cached_property
    def _names(self) -> set[str]:
        values = (f"{node.attrs.get('class') or ''} {node.id or ''}" for node in self._tree.css("[class],[id]"))
        ids = {(node.id or "").lower() for node in self._tree.css("[id]")}
        return set(" ".join(values).lower().split()) | ids

    @cached_property
    def _parents(self) -> dict[int, int]:
        return {node.mem_id: parent.mem_id for node in self._elements if (parent := node.parent)}

    @cached_property
    def _families(self) -> list[list[LexborNode]]:
        families: dict[int, list[LexborNode]] = {}
        for node in self._elements:
            families.setdefault(self._parents[node.mem_id], []).append(node)
        return list(families.values())

    @cached_property
    def _previous(self) -> dict[int, int]:
        return {b.mem_id: a.mem_id for family in self._families for a, b in pairwise(family)}

    @cached_property
    def _places(self) -> dict[int, dict[str, int]]:
        places = {}
        for family in self._families:
            totals = Counter(node.tag for node in family)
            seen: Counter[str | None] = Counter()
            for index, node in enumerate(family):
                seen[node.tag] += 1
                places[node.mem_id] = {
                    "nth-child": index + 1,
                    "nth-last-child": len(family) - index,
                    "nth-of-type": seen[node.tag],
                    "nth-last-of-type": totals[node.tag] - seen[node.tag] + 1,
                }
        return places


def _is_nth(place: int, step: int, offset: int) -> bool:
    return (place - offset) % step == 0 and (place - offset) // step >= 0 if step else place == offset
