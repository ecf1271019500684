"""Seeded HTML documents, each a few constructs around marker words.

In a construct, `@X` is its content, `@W` a new marker word, `@D` a marker's digits alone and `@U` a new link target.
"""

import itertools
import random
import re
from typing import NamedTuple

from tests.sidecar.frontends.web.browser.differential import constructs

MARKER = "83[2-9]{3}"
_TOKEN = re.compile(r"@[A-Z]|[\w-]+|\s+|.", re.DOTALL)


class Document(NamedTuple):
    kind: str
    html: str


def _numbered(html):
    digits = ("83" + "".join(three) for three in itertools.product("23456789", repeat=3))
    targets = (f"https://links.example/{number}" for number in itertools.count())
    make = {"@W": lambda: f"w{next(digits)}", "@D": lambda: next(digits), "@U": lambda: next(targets)}
    return re.sub("@[WDU]", lambda found: make[found[0]](), html)


def marked(html):
    """A real document, with a marker for the first word of each run of text and each `alt`."""
    head, body = re.split("(?=<body)", html, maxsplit=1)
    return _numbered(head + re.sub(r'(>\s*|alt=")[A-Za-z]+\b(?![.@]\w|[^<]*</style>)', r"\1@W", body))


def _styled(chance):
    """Declarations that may hide, delivered in one of many ways, and at times contested by a second rule."""
    declarations = chance.choice(chance.choice([constructs.HIDING, constructs.HARMLESS]))
    if chance.random() < 0.25:
        declarations = chance.choice(constructs.SPELLINGS)(declarations)
    return chance.choice(constructs.DELIVERIES).replace("@S", declarations)


def _contested(chance):
    first, second = chance.sample(chance.choice(constructs.OPPOSITES), 2)
    return chance.choice(constructs.CASCADES).replace("@S", first).replace("@T", second)


def _coloured(chance):
    html = chance.choice(constructs.PAINTS)
    return html.replace("@S", chance.choice(constructs.COLOURS)).replace("@T", chance.choice(constructs.COLOURS))


_MADE = {"styles": _styled, "cascade": _contested, "colours": _coloured}


def _construct(chance):
    kind = chance.choice([*constructs.LISTED, *_MADE, *_MADE])
    return kind, _MADE[kind](chance) if kind in _MADE else chance.choice(constructs.LISTED[kind])


def _mutated(html, chance):
    tokens = _TOKEN.findall(html)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(tokens))
        noise = chance.choice(constructs.NOISE)
        tokens[at] = chance.choice(["", tokens[at] * 2, tokens[at].upper(), noise, noise + tokens[at]])
    return "".join(tokens)


def _combined(chance):
    kind, html = _construct(chance)
    if chance.random() < 0.4:
        other, inner = _construct(chance)
        kind, html = f"{kind} + {other}", html.replace("@X", inner) if chance.random() < 0.7 else html + inner
    if chance.random() < 0.3:
        html = chance.choice(constructs.LISTED["ordinary"]).replace("@X", html)
    html = re.sub("@X", lambda _: chance.choice(constructs.CONTENTS), html)
    # Hidden text is treated differently at the very start, where it is a preview line.
    html = chance.choice(constructs.PAGES).replace("@X", html)
    return (f"{kind}, mutated", _mutated(html, chance)) if chance.random() < 0.35 else (kind, html)


def generated(count, seed):
    """Every listed construct on its own, then random ones, nested and mutated, until `count` differ."""
    chance = random.Random(seed)
    alone = (
        (kind, "<p>All green.</p>" + html.replace("@X", '@W <a href="@U">@W</a>'))
        for kind, listed in constructs.LISTED.items()
        for html in listed
    )
    documents = {}
    for kind, html in itertools.chain(alone, iter(lambda: _combined(chance), None)):
        if len(documents) == count:
            break
        documents.setdefault(_numbered(html), kind)
    return [Document(kind, html) for html, kind in documents.items()]
