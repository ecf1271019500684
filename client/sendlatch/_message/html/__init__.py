"""What an HTML body shows, hides, links to and loads."""

import re
from html.parser import HTMLParser
from typing import NamedTuple

from sendlatch._message.html.page import Link, Page

__all__ = ["MAX_CHARACTERS", "Link", "Page", "read"]

#: How much of a body is analysed. A longer one is flagged as unchecked.
MAX_CHARACTERS = 1_000_000

_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_NOT_TEXT = {"script", "style", "title"}
_UNSHOWN = {"template", "noembed", "noframes", "datalist", "dialog"}
_ACTIVE = {"script", "form", "iframe", "object", "embed", "base"}
_INLINE = {"a", "b", "big", "em", "font", "i", "s", "small", "span", "strong", "sub", "sup", "u", "wbr"}
_CLOSED_BY_OTHERS = _INLINE | {"p", "li", "dd", "dt", "td", "th", "tr", "tbody", "thead", "option"}
# A few rules can apply to every element many times over.
_MAX_CSS = 4 * MAX_CHARACTERS
_HIDING = re.compile(
    r"(?:^|;)(?:display:none|visibility:(?:hidden|collapse)|opacity:0*(?:\.0\d*)?(?![.\d])|mso-hide:all"
    r"|color:(?:transparent|rgba\([^)]{0,40},0\))|(?:text-indent|left|top|margin-left):-\d{3}"
    r"|clip:rect\(0|transform:scale\(0\)|(?:max-)?(?:height|width):[01](?:px)?(?=[;!]|$)(?=.{0,400}overflow:hidden)"
    r"|overflow:hidden.{0,400};(?:max-)?(?:height|width):[01](?:px)?(?=[;!]|$))"
)
_TINY = re.compile(r"0*(?:\.\d+)?(?:px|pt)?|0*(?:\.[01]\d*)?(?:r?em|%)|[12](?:\.\d+)?(?:px|pt)")
_REMOTE = re.compile(r"\s*(?:https?:|[/\\]{2})", re.IGNORECASE)
_CSS_URL = re.compile(r"""(?:url\(|@import)\s*+['"]?+\s*+((?:https?:)?//[^\s'")]+)""", re.IGNORECASE)
_COLOURS = {"white": "#ffffff", "black": "#000000", "rgb(255,255,255)": "#ffffff", "rgb(0,0,0)": "#000000"}


class _Style(NamedTuple):
    tag: str = ""
    gone: bool = False
    tiny: bool = False
    colour: str = "#000000"
    background: str = "#ffffff"


def read(html: str) -> Page:
    if not html:
        return Page()
    reader = _Reader(html[:MAX_CHARACTERS])
    try:
        # The parser is never closed: on an unfinished tag, that takes quadratic time.
        reader.feed(html[:MAX_CHARACTERS] + "<br>")
    except (AssertionError, ValueError):  # A malformed declaration or number, or too much work.
        reader.found.whole = False
    reader.end_link()
    found = reader.found
    found.whole &= len(html) <= MAX_CHARACTERS and not reader.rawdata
    found.shown = "\n".join(filter(None, (" ".join(line.split()) for line in "".join(reader.shown).split("\0"))))
    found.hidden = " ".join("".join(reader.hidden).split())
    if reader.for_outlook:
        # Outlook shows what these comments hold, and no preview does.
        inner = read(" ".join(reader.for_outlook).replace("<!", "&lt;!"))
        words = set(found.shown.split())
        unseen = [line for line in inner.shown.split("\n") if not words.issuperset(line.split())]
        found.hidden = " ".join(filter(None, [found.hidden, *unseen, inner.hidden]))
        found.links += inner.links
        found.remote += inner.remote
        found.active |= inner.active
        found.whole &= inner.whole
    return found


class _Reader(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.found = Page(remote=_CSS_URL.findall(html))
        self.shown: list[str] = []
        self.hidden: list[str] = []
        self._open = [_Style()]
        self._link: tuple[str, int] | None = None
        self._rules = _style_sheet(html)
        self._css_left = _MAX_CSS
        self.for_outlook: list[str] = []

    def handle_comment(self, data: str) -> None:
        if data.lstrip().lower().startswith("[if"):
            inside = data.partition("]>")[2].rpartition("<![")[0] or data.partition("]>")[2].removesuffix("<!")
            self.for_outlook.append(re.sub(r"(?is)<xml>[^\0]*?(?:</xml>|\Z)", "", inside))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in reversed(attrs)}  # A browser keeps the first.
        for name in ("src", "srcset", "background", "poster", *(["href"] if tag == "link" else [])):
            if _REMOTE.match(given.get(name, "")):
                self.found.remote.append(given[name].strip())
        if tag in _ACTIVE or (tag == "meta" and given.get("http-equiv", "").lower() == "refresh"):
            self.found.active.add(tag)
        if tag in ("a", "area") and "href" in given:
            self.end_link()
            self._link = (given["href"].strip(), len(self.shown))
        if tag not in _INLINE:
            self.shown.append("\0")
        if tag in _VOID:
            return
        if tag in ("p", "li", "td", "tr") and self._open[-1].tag == tag:
            self._open.pop()

        selectors = [tag, "#" + given.get("id", ""), *("." + name for name in given.get("class", "").split())]
        styles = [*filter(None, map(self._rules.get, selectors)), _squeezed(given.get("style", ""))]
        self._css_left -= sum(map(len, styles))
        if self._css_left < 0:
            raise ValueError("too much style")
        css = ";".join(styles)
        declared = dict(item.removesuffix("!important").partition(":")[::2] for item in css.split(";"))
        outer = self._open[-1]
        size = declared.get("font-size")
        background = declared.get("background-color") or declared.get("background") or given.get("bgcolor")
        self._open.append(
            _Style(
                tag,
                gone=outer.gone or tag in _UNSHOWN or "hidden" in given or bool(_HIDING.search(css)),
                tiny=bool(_TINY.fullmatch(size)) if size else outer.tiny,
                colour=_colour(declared.get("color") or given.get("color")) or outer.colour,
                background=_colour(background) or outer.background,
            )
        )
        self.found.depth = max(self.found.depth, len(self._open))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)  # In HTML, <div/> opens a div.

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self.end_link()
        if tag not in _INLINE:
            self.shown.append("\0")
        for back in range(1, min(len(self._open), 32)):
            if self._open[-back].tag == tag:
                del self._open[-back:]
                break
            if self._open[-back].tag not in (_INLINE if tag in _INLINE else _CLOSED_BY_OTHERS):
                break  # A browser may ignore this end tag, so what is open is taken to stay open.

    def handle_data(self, data: str) -> None:
        style = self._open[-1]
        if style.tag not in _NOT_TEXT:
            unseen = style.gone or style.tiny or style.colour == style.background
            (self.hidden if unseen else self.shown).append(data + " " * unseen)

    def end_link(self) -> None:
        if self._link:
            target, start = self._link
            self.found.links.append(Link(" ".join("".join(self.shown[start:]).replace("\0", " ").split()), target))
        self._link = None


def _style_sheet(html: str) -> dict[str, str]:
    """The declarations of each class, id and tag, by the last step of their selectors."""
    rules: dict[str, str] = {}
    for sheet in re.findall(r"(?is)<style\b[^<>]*>([^<]*)", html):
        for block in sheet.split("}"):
            selectors, _, body = block.rpartition("{")
            body = _squeezed(body)[:400]
            for selector in selectors.rpartition("{")[2].split(","):
                if last := re.search(r"[.#]?[\w-]+$", selector.strip()[-100:]):
                    rules[last[0]] = f"{rules.get(last[0], '')};{body}"[-800:]
    return rules


def _squeezed(css: str) -> str:
    return re.sub(r"(?s)\s+|/\*.*?(?:\*/|\Z)", "", css).lower()


def _colour(value: str | None) -> str:
    value = (value or "").lower()
    if re.fullmatch("#[0-9a-f]{3}", value):
        return "#" + "".join(digit * 2 for digit in value[1:])
    return "" if value in ("transparent", "inherit", "none") else _COLOURS.get(value, value)
