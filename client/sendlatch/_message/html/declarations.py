"""CSS declarations: what each does, what it loads, and its text with the addresses taken out."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import tinycss2
from tinycss2.serializer import serialize_identifier, serialize_string_value

from sendlatch._message.html import properties
from sendlatch._message.html.budget import TooComplex

#: Stands in a value's text for each address. A parsed value cannot hold it.
ADDRESS = "\0"
#: For all of the style sheets together, and for one style attribute. Parsed, CSS takes many times its size.
MAX_CSS = 300_000
_MAX_NESTING = 24
_MAX_CACHED = 500
_BRACKETS = {"() block": ("(", ")"), "[] block": ("[", "]"), "{} block": ("{", "}")}
_TAKING_ADDRESSES = ("url", "src", "image", "image-set", "-webkit-image-set")
_ESCAPE = re.compile(r"(?is)\\(?:([0-9a-f]{1,6})|.)")
# In such text, every semicolon ends a declaration.
_CLOSED = re.compile(r"""(?:[^\\{\[@/("']++|/(?!\*)|\([\w ,.%#-]*+\)|"[\w ,.-]*+"|'[\w ,.-]*+')*+""")


@dataclass(frozen=True, eq=False)
class Declaration:
    name: str
    value: str = ""
    important: bool = False
    addresses: tuple[str, ...] = ()
    effects: properties.Effects = field(default_factory=dict)
    #: The reading does not follow what it does.
    unknown: bool = False
    #: It holds var(), so its effects depend on the element.
    variable: bool = False

    @property
    def matters(self) -> bool:
        return bool(self.effects) or self.unknown or self.variable or self.name.startswith("--")

    def __str__(self) -> str:
        return f"{self.name[:100]}: {self.value[:200].replace(ADDRESS, 'url()')}" if self.value else self.name


def from_text(css: str) -> tuple[Declaration, ...]:
    # Style attributes differ far more often than the declarations in them do.
    pieces = css.split(";") if _CLOSED.fullmatch(css) else [css]
    return tuple(found for piece in pieces for found in (_cached if len(piece) <= _MAX_CACHED else _parsed)(piece))


def _parsed(css: str) -> tuple[Declaration, ...]:
    return from_tokens(tokenize(css))


_cached = lru_cache(maxsize=2048)(_parsed)


def tokenize(css: str) -> list[Any]:
    if len(css) > MAX_CSS:
        raise TooComplex
    try:
        tokens = list(tinycss2.parse_component_value_list(_ESCAPE.sub(_without_surrogate, css), skip_comments=True))
    except ValueError:  # A number with more digits than Python converts.
        raise TooComplex from None
    _check_nesting(tokens)
    return tokens


def _without_surrogate(escape: re.Match[str]) -> str:
    """A browser reads one as U+FFFD. tinycss2 would keep it, and it cannot be encoded."""
    return "\\00fffd" if 0xD800 <= int(escape[1] or "0", 16) <= 0xDFFF else escape[0]


def _check_nesting(tokens: list[Any], depth: int = 0) -> None:
    """Whatever reads the tokens may then recurse."""
    if depth > _MAX_NESTING:
        raise TooComplex
    for token in tokens:
        if token.type == "function" or token.type in _BRACKETS:
            _check_nesting(token.arguments if token.type == "function" else token.content, depth + 1)


def from_tokens(tokens: list[Any]) -> tuple[Declaration, ...]:
    found = [
        _declaration(item)
        for item in tinycss2.parse_declaration_list(tokens, skip_comments=True, skip_whitespace=True)
        if item.type == "declaration"
    ]
    if any(token.type == "{} block" for token in tokens):
        found.append(Declaration("a nested rule", unknown=True))
    return tuple(filter(None, found))


def _declaration(item: Any) -> Declaration | None:
    name = item.name if item.name.startswith("--") else item.lower_name
    addresses: list[str] = []
    value = text_of(item.value, addresses)
    tokens = [token for token in item.value if token.type not in ("whitespace", "error")]
    if value is None or not tokens or name != serialize_identifier(name):
        return None
    effects, unknown = {}, False
    variable = "var(" in value.lower() and not properties.is_harmless(name)
    if not variable and not name.startswith("--"):
        try:
            effects = properties.effects(name, tokens)
        except properties.Unknown:
            unknown = True
    return Declaration(name, value.strip(" \t\n"), item.important, tuple(addresses), effects, unknown, variable)


def text_of(tokens: list[Any], addresses: list[str]) -> str | None:
    """CSS whose strings and brackets all close, with its addresses moved to `addresses`. None if it is malformed."""
    parts = []
    for token in tokens:
        if token.type == "error":
            if not token.kind.startswith("eof-"):
                return None
        elif token.type == "url" or (token.type == "function" and token.lower_name in _TAKING_ADDRESSES):
            addresses.append(address_in([token]))
            parts.append(ADDRESS)
        elif token.type == "function" or token.type in _BRACKETS:
            function = token.type == "function"
            inside = text_of(token.arguments if function else token.content, addresses)
            if inside is None:
                return None
            opening, closing = ("(", ")") if function else _BRACKETS[token.type]
            parts.append(f"{serialize_identifier(token.name) if function else ''}{opening}{inside}{closing}")
        elif token.type == "string":
            parts.append(f'"{serialize_string_value(token.value)}"')
        elif token == "\\":
            return None
        else:
            parts.append(token.serialize())
        # Where a comment stood between two tokens, they must not run together, as into `url(` or `/*`.
        if len(parts) > 1 and not (parts[-2][-1] in " \n\t,:" or parts[-1][0] in " \n\t,:"):
            parts.insert(-1, " ")
    return "".join(parts)


def address_in(tokens: list[Any]) -> str:
    """The first that these tokens name, as a string or inside a function."""
    token = next((token for token in tokens if token.type in ("url", "string", "function")), None)
    if token is None:
        return ""
    return address_in(token.arguments) if token.type == "function" else str(token.value)
