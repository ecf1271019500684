"""Style sheets, as a flat list of rules that each know when they apply."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2

from sendlatch._message.html import declarations, media, selectors
from sendlatch._message.html.budget import TooComplex
from sendlatch._message.html.declarations import Declaration
from sendlatch._message.html.tags import names

#: Stands first among the conditions of a rule that no screen applies.
NEVER = "@media not all"
_MAX_NESTING = 8
_MAX_CACHED = 20_000
_HARMLESS = names("charset page keyframes -webkit-keyframes -moz-keyframes list viewport -ms-viewport -o-viewport")
# These serve only fonts. Any other remote sheet could do anything to the email, and change after it is approved.
_FONT_SERVICE = re.compile(
    r"(?i)(?:https?:)?//(?:fonts\.googleapis\.com|fonts\.bunny\.net|use\.typekit\.net|api\.fontshare\.com)/"
)
_ALWAYS = re.compile(r"(?:only )?(?:screen|all)|")
_SCHEME = re.compile(r"@media (?:(?:only )?(?:screen|all) and )?\( ?prefers-color-scheme ?: ?(light|dark) ?\)")


class Rule(NamedTuple):
    selectors: tuple[selectors.Selector, ...]
    declarations: tuple[Declaration, ...]
    #: The at-rules around it, such as "@media (max-width: 600px)", outermost first.
    conditions: tuple[str, ...]


@dataclass
class Sheet:
    rules: list[Rule] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)
    unaccounted: list[str] = field(default_factory=list)

    def load(self, address: str) -> None:
        """Notes another sheet that this one brings in."""
        self.addresses.append(address)
        if address and not _FONT_SERVICE.match(address.strip()):
            self.unaccounted.append(f"the style sheet {address}")


def scheme(conditions: tuple[str, ...]) -> str | None:
    """ "light" or "dark", if that is all that the conditions ask."""
    match = _SCHEME.fullmatch(conditions[0]) if len(conditions) == 1 else None
    return match[1] if match else None


def parse(css: str, query: str) -> Sheet:
    """The result is shared, since a campaign repeats its sheet in every email. Do not change it."""
    return (_cached if len(css) + len(query) <= _MAX_CACHED else _parsed)(css, query)


def _parsed(css: str, query: str) -> Sheet:
    sheet = Sheet()
    rules = tinycss2.parse_stylesheet(declarations.tokenize(css), skip_comments=True, skip_whitespace=True)
    _add(sheet, rules, _condition("media", declarations.tokenize(query)))
    return sheet


_cached = lru_cache(maxsize=16)(_parsed)


def _condition(keyword: str, tokens: list[Any]) -> tuple[str, ...]:
    text = declarations.text_of(tokens, [])
    if text is None or len(text) > 1000 or not re.fullmatch(r"[\w\s(),:./<>=-]*", text, re.ASCII):
        text = "(unknown)"
    text = " ".join(text.lower().replace("< =", "<=").replace("> =", ">=").split())
    return () if keyword == "media" and _ALWAYS.fullmatch(text) else (f"@{keyword} {text}",)


def _is_empty(rule: Any) -> bool:
    """Templates end a sheet with a made-up rule that declares nothing, to make Gmail drop the sheet."""
    return rule.content is not None and all(token.type in ("whitespace", "at-keyword") for token in rule.content)


def _add(sheet: Sheet, rules: list[Any], conditions: tuple[str, ...], depth: int = 0) -> None:
    if depth > _MAX_NESTING:
        raise TooComplex
    if conditions and media.on_no_screen(conditions[-1]):
        conditions = (NEVER,)
    for rule in rules:
        if rule.type == "qualified-rule":
            if declared := declarations.from_tokens(rule.content):
                sheet.rules.append(Rule(selectors.parse(rule.prelude), declared, conditions))
        elif rule.type == "at-rule":
            keyword = rule.lower_at_keyword
            if keyword in ("media", "supports"):
                inner = tinycss2.parse_rule_list(rule.content or [], skip_comments=True, skip_whitespace=True)
                _add(sheet, inner, conditions + _condition(keyword, rule.prelude), depth + 1)
            elif keyword == "import":
                sheet.load(declarations.address_in(rule.prelude))
            elif keyword == "font-face":
                fonts = [url for item in declarations.from_tokens(rule.content or []) for url in item.addresses]
                sheet.addresses += fonts
                if any(re.match(r"(?i)\s*(?:data|cid):", url) for url in fonts):
                    sheet.unaccounted.append("an embedded font")
            elif keyword not in _HARMLESS and not _is_empty(rule):
                sheet.unaccounted.append(f"@{keyword}")
