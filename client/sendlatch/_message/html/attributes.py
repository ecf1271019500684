"""What an element's name and attributes add to a page: words, links, loads and behaviour."""

import base64
import re
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from sendlatch._message.html.page import CONTROLS, PICTURES, STRUCK_OUT, SYMBOLS, Link, Page
from sendlatch._message.html.tags import names

_ACTIVE = names("script form iframe object embed base applet frame frameset")
_UNFOLLOWED = names("marquee bdo v:textpath")
_DRAWINGS = names("svg v:shape v:polyline v:curve v:line v:arc")
_STRIKING = names("s strike del")
_CONTROLS = names("input select progress meter")
_SYMBOL_FONT = re.compile(r"(?i)(?:wing|web)dings|dingbats|marlett|monotype\s*sorts|(?<!ui )\bsymbol(?:mt)?\b")
_VARIABLE = re.compile(r"(?<![\w-])--[\w-]+")
_LABELS = ("title", "aria-label", "summary", "abbr")
_WORDED = {"textarea": "placeholder", "option": "label", "optgroup": "label", "v:textpath": "string"}
_LOADING = ("src", "background", "poster", "data")
#: The elements and attributes that `add_effects` and `words` look at.
TAGS = _ACTIVE | _UNFOLLOWED | _DRAWINGS | _STRIKING | _CONTROLS | names("meta dialog")
NAMES = frozenset(_LABELS + _LOADING) | names("""href xlink:href alt srcset action formaction value placeholder label
    face start shadowrootmode onload onerror onclick ontoggle onfocus onmouseover""")
_REFRESH = re.compile(r"""(?is)[\s\d.]*+[;,]?\s*+(?:url\s*+=\s*+)?['"]?([^'"]*)""")
_REMOTE = re.compile(r"(?i)https?:|ftp:|file:|[/\\]{2}")
_C0 = "".join(map(chr, range(33)))
# Past this, a list's letters spell words and its numbers pass for amounts.
_MAX_LIST_NUMBER = 702


def address(value: str) -> str:
    """As a browser reads it, which skips line breaks and tabs."""
    return value.strip(_C0).replace("\t", "").replace("\n", "").replace("\r", "")


def is_remote(value: str) -> bool:
    return bool(_REMOTE.match(value))


def is_embedded(value: str) -> bool:
    return address(value)[:5].lower() == "data:"


def names_symbol_font(value: str) -> bool:
    """Not Segoe UI Symbol, which ends many lists of fonts and shows letters as they are."""
    return bool(_SYMBOL_FONT.search(_VARIABLE.sub("", value)))


def can_load(value: str) -> bool:
    """An email has no address of its own, so a relative one leads nowhere."""
    return bool(re.match(r"(?i)[a-z][a-z\d+.-]*+:|[/\\]{2}", address(value)))


def is_svg_with_text(value: str) -> bool:
    """A data: image whose words are neither pixels nor read here."""
    kind, _, content = value.partition(",")
    if not re.match(r"(?i)data:\s*image/svg", kind):
        return False
    source = unquote_to_bytes(content)
    with suppress(ValueError):
        source = base64.b64decode(source + b"==") if "base64" in kind.lower() else source
        return bool(re.search(rb"[<:](?:text|foreignObject|image)|<!ENTITY|\x00", source))
    return True


def link_target(tag: str, attributes: dict[str, str]) -> str | None:
    """Any shape in VML or MathML can be a link, as well as <a> and <area>."""
    if tag in ("link", "base", "image", "use", "feImage"):
        return None
    target = attributes.get("href", attributes.get("xlink:href", attributes.get("formaction")))
    return None if target is None else address(target)


def words(tag: str, attributes: dict[str, str]) -> str:
    """What a control, or a drawing for Outlook, shows of its attributes."""
    if tag == "input" and attributes.get("type", "").lower() not in ("checkbox", "radio"):
        return " ".join(filter(None, (attributes.get("value"), attributes.get("placeholder"))))
    return attributes.get(_WORDED[tag], "") if tag in _WORDED else ""


def labels(tag: str, attributes: dict[str, str]) -> list[str]:
    found = [attributes[name] for name in _LABELS if attributes.get(name)]
    return [*found, number] if (number := _list_number(tag, attributes)) else found


def _list_number(tag: str, attributes: dict[str, str]) -> str:
    if tag not in ("ol", "li"):
        return ""
    number = re.match(r"\s*[+-]?0*([0-9]{2,12})", attributes.get("start" if tag == "ol" else "value", ""))
    return number[1] if number else ""


def add_effects(page: Page, tag: str, attributes: dict[str, str]) -> None:
    """Adds what the element loads and does."""
    page.remote += [attributes[name] for name in _LOADING if name in attributes]
    if tag in ("image", "use", "feImage"):
        page.remote += [attributes[name] for name in ("href", "xlink:href") if name in attributes]
    if sources := attributes.get("srcset"):
        page.remote += [source.strip(",") for source in re.split(r"\s+|,(?=https?:|//)", sources)]
        if re.search("(?i)cid:|data:", sources):
            page.unaccounted.append("another image in srcset")
    if tag in _ACTIVE:
        page.active.add(tag)
    if tag in _DRAWINGS:
        page.beyond_words.add(PICTURES)
    if tag in _STRIKING:
        page.beyond_words.add(STRUCK_OUT)
    if tag in _CONTROLS and (tag, attributes.get("type", "").lower()) != ("input", "hidden"):
        page.beyond_words.add(CONTROLS)
    if "face" in attributes and names_symbol_font(attributes["face"]):
        page.beyond_words.add(SYMBOLS)
    if tag == "meta" and attributes.get("http-equiv", "").strip().lower() == "refresh":
        page.active.add(tag)
        if (refresh := _REFRESH.match(attributes.get("content", ""))) and refresh[1]:
            page.links.append(Link("", address(refresh[1])))
    if target := attributes.get({"base": "href", "form": "action"}.get(tag, "")):
        page.links.append(Link("", address(target)))
    if tag in _UNFOLLOWED or (tag == "dialog" and "open" in attributes) or "shadowrootmode" in attributes:
        page.unaccounted.append(f"<{tag}>")
    if int(_list_number(tag, attributes) or 0) > _MAX_LIST_NUMBER:
        page.unaccounted.append(f"the list number {_list_number(tag, attributes)}")
    page.unaccounted += [name for name in attributes if name.startswith("on") and name in NAMES]
