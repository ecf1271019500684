"""What each CSS property means for whether text can be read. A property or value that is not here is unknown."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from sendlatch._message.html import colours
from sendlatch._message.html.attributes import can_load
from sendlatch._message.html.tags import names


class Unknown(Exception):
    """A browser may act on this in a way that the reading does not follow."""


class Length(NamedTuple):
    number: float
    #: px, em, rem or %. A bare number, which only a line height can be, has none.
    unit: str


#: By longhand. A value is a keyword, a Length, a colour, or a tuple of lengths or colours.
Effects = dict[str, Any]

#: The key of effects that a browser may refuse, so that the earlier value may hold.
DOUBTFUL = "doubtful"
#: The key of effects that a browser takes only in quirks mode.
QUIRK = "quirk"
_MAX_TOKENS = 60
SIDES = ("top", "right", "bottom", "left")
_LOGICAL = {"block-start": "top", "inline-end": "right", "block-end": "bottom", "inline-start": "left"}

_HARMLESS = re.compile(
    r"(?:mso|-premailer|-?ms|-?moz|webkit|-o|-khtml|v-text|scrollbar|scroll|overscroll|page|break|list-style)-.*"
    r"|(?:-webkit-)?(?:(?:font|transition)-.*|transition|text-decoration-skip)"
    r"|(?:-webkit-)?(?:border|outline|text-decoration)(?:-.*)?-(?:color|style|radius|line|skip-ink)"
    # Editors and webmail leave notes under prefixes of their own, which no browser reads.
    r"|-(?!(?:webkit|moz|ms|o|apple|epub|internal)-)[a-z]+-.*"
)
_HARMLESS_NAMES = names("""
    -webkit-appearance -webkit-background-size -webkit-border-horizontal-spacing -webkit-border-vertical-spacing
    -webkit-box-align -webkit-box-pack -webkit-box-sizing -webkit-hyphens -webkit-line-break -webkit-nbsp-mode
    -webkit-overflow-scrolling -webkit-print-color-adjust -webkit-tap-highlight-color -webkit-text-resize
    -webkit-text-size-adjust -webkit-touch-callout -webkit-user-drag -webkit-user-modify -webkit-user-select
    accent-color align align-content align-items align-self appearance background-attachment background-origin
    background-position background-position-x background-position-y background-repeat background-size bgcolor
    border-collapse box-sizing caption-side caret-color cellpadding cellspacing clear color-adjust color-scheme
    cursor direction empty-cells fill flex-grow flex-shrink forced-color-adjust hspace hyphens image-rendering
    interpolation-mode isolation justify-content justify-items justify-self layout-grid-mode line-break object-fit
    object-position orphans overflow-anchor overflow-wrap page panose-1 place-content place-items pointer-events
    print-color-adjust punctuation-wrap resize speak stroke stroke-width supported-color-schemes tab-interval
    tab-size tab-stops text-align text-align-last text-autospace text-justify text-rendering
    text-size-adjust text-transform text-underline text-underline-position text-wrap-style touch-action user-select
    valign vspace white-space-collapse widows will-change word-break word-wrap
""")
#: With these, a line may be longer than its box, which matters where the box clips it.
NARROWING = names(
    "aspect-ratio flex flex-basis grid-template-columns table-layout text-wrap text-wrap-mode white-space"
)
_NOT_HARMLESS = names("font-size-adjust -moz-opacity -moz-transform -ms-transform -o-transform")
#: With one of these values, a property that is otherwise unknown does nothing.
_INERT = names("none normal auto initial unset inherit revert")
_KEYWORDS = {
    "display": names("""none block inline inline-block flex inline-flex grid inline-grid flow-root contents list-item
        table inline-table table-row table-cell table-caption table-row-group table-header-group table-footer-group
        table-column table-column-group -webkit-box -webkit-flex -webkit-inline-box"""),
    "visibility": names("visible hidden collapse"),
    "position": names("static relative absolute fixed sticky"),
    "float": names("none left right"),
    "mso-hide": names("all none screen"),
    "overflow-x": names("visible hidden clip auto scroll"),
    "overflow-y": names("visible hidden clip auto scroll"),
}
_HARMLESS_KEYWORDS = {
    "unicode-bidi": names("embed isolate plaintext"),
    "flex-direction": names("row column"),
    "flex-wrap": names("wrap nowrap"),
    "flex-flow": names("row column wrap nowrap"),
    "background-clip": names("border-box padding-box"),
    "text-overflow": names("clip ellipsis"),
    "writing-mode": names("horizontal-tb"),
}
#: Properties that are harmless while their lengths stay within so many pixels.
RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("box-shadow", "-webkit-box-shadow"), (-8, 8)),
    **dict.fromkeys(("text-shadow", "outline", "outline-width", "outline-offset"), (-4, 6)),
    **dict.fromkeys(("text-decoration", "text-decoration-thickness", "text-underline-offset"), (-4, 6)),
    **dict.fromkeys(("-webkit-text-stroke", "-webkit-text-stroke-width"), (0, 1)),
    **dict.fromkeys(("letter-spacing", "word-spacing"), (-3, 40)),
    **dict.fromkeys(("gap", "grid-gap", "row-gap", "column-gap", "border-spacing"), (0, 200)),
    **dict.fromkeys(("min-width", "min-height"), (0, 3000)),
    **dict.fromkeys(
        (f"border{side}{part}" for side in ("", *(f"-{s}" for s in (*SIDES, *_LOGICAL))) for part in ("", "-width")),
        (-1e9, 100),
    ),
    **dict.fromkeys(
        (f"-webkit-{box}-{side}" for box in ("margin", "padding") for side in ("before", "after", "start", "end")),
        (0, 100),
    ),
    **dict.fromkeys((f"{box}-{axis}" for box in ("margin", "padding") for axis in ("block", "inline")), (0, 100)),
    "vertical-align": (-16, 16),
    "z-index": (0, 1e12),
}
_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "vw": 5, "vh": 5, "vmin": 5, "vmax": 5}
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5}
_FONT_SIZES = {
    **{name: Length(size, "px") for name, size in [("xx-small", 9), ("x-small", 10), ("small", 13), ("medium", 16)]},
    **{
        name: Length(size, "px") for name, size in [("large", 18), ("x-large", 24), ("xx-large", 32), ("xxx-large", 48)]
    },
    "smaller": Length(1 / 1.2, "em"),
    "larger": Length(1.2, "em"),
}
_SIZE_KEYWORDS = names("auto none fit-content max-content min-content stretch -webkit-fill-available -moz-available")
_BACKGROUND_KEYWORDS = names("""none repeat no-repeat repeat-x repeat-y space round top right bottom left center cover
    contain auto scroll fixed local border-box padding-box initial""")
_COLOUR_FUNCTIONS = names("rgb rgba hsl hsla hwb oklab oklch")
# A name that is one slip from these is taken for a mistake. Any other may be a real property that is not known here.
_OFTEN_MISSPELT = names("""
    background background-color background-image border border-bottom border-collapse border-color border-left
    border-radius border-right border-top border-width color display font-family font-size font-style font-weight
    height letter-spacing line-height margin margin-bottom margin-left margin-right margin-top max-width min-width
    padding padding-bottom padding-left padding-right padding-top text-align text-decoration vertical-align width
""")
_INVENTED = names("text-color text-size text-weight text-style horizontal-align link-color bg-color")
#: Pixels for one of each unit, where a calc() mixes them.
_USUAL_SIZES = {"px": 1, "em": 16, "rem": 16, "%": 6}


def is_harmless(name: str) -> bool:
    if name in _READERS or name in _NOT_HARMLESS:
        return False
    return name in _HARMLESS_NAMES or bool(_HARMLESS.fullmatch(name)) or _is_misspelt(name)


def _slips(name: str) -> set[str]:
    """Two names share one of these if a letter was added, dropped, changed or moved."""
    return {name, *(name[:place] + name[place + 1 :] for place in range(len(name)))}


_SLIPS = frozenset(slip for name in _OFTEN_MISSPELT for slip in _slips(name))


def _is_misspelt(name: str) -> bool:
    if len(name) > 30 or name.startswith("-") or name in RANGES or name == "order":
        return False
    return name in _INVENTED or not _SLIPS.isdisjoint(_slips(name))


def effects(name: str, tokens: list[Any]) -> Effects:
    """Raises Unknown. `tokens` is the value, without spaces or var(). A value that browsers refuse has no effects."""
    if is_harmless(name):
        return {}
    if len(tokens) > _MAX_TOKENS:
        raise Unknown
    word = _word(tokens[0]) if len(tokens) == 1 else ""
    if name in NARROWING:
        return {name: word not in _INERT and word not in ("wrap", "pre-wrap", "pre-line")}
    if name in _READERS:
        if word in ("inherit", "initial", "unset", "revert"):
            return dict.fromkeys(_LONGHANDS.get(name, [name]), word)
        if len(tokens) > 1 and _READERS[name] in (_colour, _size, _offset, _opacity):
            return {}
        return _READERS[name](name, tokens)
    if name.endswith("-shadow") and name in RANGES:
        tokens = _covering_shadows(name, tokens)
    if name in RANGES:
        functions = [token for token in tokens if token.type == "function"]
        if name.startswith("min-") and len(tokens) == 1 and functions:
            return {name: (_calculated(tokens[0]),)}
        if any(function.lower_name not in _COLOUR_FUNCTIONS for function in functions):
            raise Unknown
        return {name: tuple(_length(token) for token in tokens if token.type in ("dimension", "percentage", "number"))}
    if word in _INERT or all(_word(token) in _HARMLESS_KEYWORDS.get(name, ()) for token in tokens):
        return {}
    if name == "behavior" and [token.serialize().lower() for token in tokens] == ["url(#default#vml)"]:
        return {}
    if name in ("zoom", "order") and getattr(tokens[0], "value", None) == (1 if name == "zoom" else 0):
        return {}
    raise Unknown


def _covering_shadows(name: str, tokens: list[Any]) -> list[Any]:
    """The parts of each shadow that could bring it over other text. A faint one covers nothing by blurring."""
    found = []
    for is_comma, group in groupby(tokens, lambda token: token == ","):
        parts = list(group)
        faint = any(colour and colour[3] <= 0.4 for colour in map(colours.from_css, parts))
        lengths = [part for part in parts if part.type in ("dimension", "number")]
        if name == "text-shadow":
            found += [part for part in parts if not (faint and part in lengths[2:])]
        elif not is_comma and not faint:
            found += [*lengths[:2], *lengths[3:], *(part for part in parts if part.type == "function")]
    return found


def _word(token: Any) -> str:
    return str(token.lower_value) if token.type == "ident" else ""


def _only(tokens: list[Any]) -> Any:
    if len(tokens) != 1:
        raise Unknown
    return tokens[0]


def _length(token: Any) -> Length:
    if token.type not in ("number", "percentage", "dimension") or abs(token.value) > 1e12:
        raise Unknown
    if token.type != "dimension":
        return Length(token.value, "px" if token.type == "number" else "%")
    unit = token.lower_unit
    if unit in _PIXELS:
        return Length(token.value * _PIXELS[unit], "px")
    if unit in _EMS:
        return Length(token.value * _EMS[unit], "em")
    if unit == "rem":
        return Length(token.value, unit)
    raise Unknown


def _calculated(token: Any) -> Length:
    """Near enough, unless its terms could cancel out."""
    if token.lower_name != "calc":
        raise Unknown
    terms = _terms(token.arguments)
    if not all(unit for _, unit in terms):
        raise Unknown
    sizes = [number * _USUAL_SIZES[unit] for number, unit in terms]
    if not sum(map(abs, sizes)) <= min(3 * sum(sizes), 1e12):
        raise Unknown
    if len({unit for _, unit in terms}) == 1:
        return Length(sum(number for number, _ in terms), terms[0].unit)
    return Length(sum(sizes), "px")


def _terms(arguments: list[Any]) -> list[Length]:
    """Of a sum of products."""
    parts = [part for part in arguments if part.type != "whitespace"]
    if len(parts) % 2 == 0 or len(parts) > _MAX_TOKENS:
        raise Unknown
    terms: list[Length] = []
    for sign, part in zip(["+", *parts[1::2]], parts[::2], strict=True):
        number, unit = _length(part)
        unit = "" if part.type == "number" else unit
        if sign in ("+", "-"):
            terms.append(Length(number if sign == "+" else -number, unit))
        elif sign == "*" and not (unit and terms[-1].unit):
            terms[-1] = Length(terms[-1].number * number, unit or terms[-1].unit)
        elif sign == "/" and number and not unit:
            terms[-1] = Length(terms[-1].number / number, terms[-1].unit)
        else:
            raise Unknown
    return terms


def _quirk(tokens: list[Any]) -> Effects:
    return {QUIRK: True} if any(token.type == "number" and token.value for token in tokens) else {}


def _keyword(name: str, tokens: list[Any]) -> Effects:
    word = _word(_only(tokens))
    if word in _KEYWORDS[name]:
        return {name: word}
    if word.startswith(("-ms-", "-moz-")) or word in ("none", "hidden", "center", "middle", "top"):
        return {}
    raise Unknown


def _overflow(name: str, tokens: list[Any]) -> Effects:
    return _keyword("overflow-x", tokens[:1]) | _keyword("overflow-y", tokens[1:] or tokens)


def _colour(name: str, tokens: list[Any]) -> Effects:
    token = _only(tokens)
    if _word(token) == "currentcolor":
        return {name: "inherit" if name == "color" else "currentcolor"}
    if colour := colours.from_css(token):
        return {name: colour}
    if re.fullmatch("(?i)[0-9a-f]{6}|[a-f][0-9a-f]{2}", token.serialize()):
        return {name: colours.from_css("#" + token.serialize()), QUIRK: True}
    if token.type in ("hash", "string", "number", "dimension") or _word(token) in ("none", "auto", "null", "undefined"):
        return {}
    raise Unknown


def _background(name: str, tokens: list[Any]) -> Effects:
    """An image is the colours of its gradients, with None for a picture."""
    fills = []
    image: list[colours.Colour | None] = []
    for token in tokens:
        function = token.lower_name if token.type == "function" else ""
        if token.type == "url" or function == "url":
            address = (
                token.value
                if token.type == "url"
                else "".join(getattr(p, "value", "") for p in token.arguments if p.type == "string")
            )
            if can_load(address):
                image.append(None)
        elif function.endswith("-gradient"):
            stops = [part for part in token.arguments if part.type in ("hash", "function", "ident")]
            image += [colours.from_css(part) for part in stops if part.type != "ident" or colours.from_css(part)]
            image = image or [None]
        elif token.type not in ("dimension", "percentage", "number", "literal") and (
            _word(token) not in _BACKGROUND_KEYWORDS
        ):
            fills.append(token)
    found: Effects = {"background-image": tuple(dict.fromkeys(image))}
    if name == "background":
        fill = _colour("background-color", fills) if fills else {"background-color": colours.CLEAR}
        if not fill or QUIRK in fill:
            return {}
        found |= fill
    elif fills:
        raise Unknown
    # The order and number of the other parts decide whether a browser takes it.
    return found | {DOUBTFUL: True} if len(tokens) > 1 or not (fills or image or _word(tokens[0]) == "none") else found


def _opacity(name: str, tokens: list[Any]) -> Effects:
    token = _only(tokens)
    if token.type not in ("number", "percentage"):
        raise Unknown
    return {name: min(1, max(0, token.value / (100 if token.type == "percentage" else 1)))}


def _size(name: str, tokens: list[Any]) -> Effects:
    token = _only(tokens)
    if name == "font-size" and _word(token) in _FONT_SIZES:
        return {name: _FONT_SIZES[_word(token)]}
    if token.type == "ident" and name != "font-size":
        return {name: "initial"} if _word(token) in _SIZE_KEYWORDS or name == "line-height" else {}
    if token.type == "function" and token.lower_name == "clamp" and name == "font-size":
        return _clamped([part for part in token.arguments if part.type != "whitespace"])
    if token.type == "function" and name in ("width", "max-width"):
        return {name: "calculated"}
    if token.type == "function" and name in ("height", "max-height"):
        return {name: _calculated(token), DOUBTFUL: True}
    length = _length(token)
    if length.number < 0:
        return {}
    if name == "line-height" and token.type == "number":
        return {name: Length(length.number, "")}
    return {name: length} | _quirk(tokens)


def _clamped(parts: list[Any]) -> Effects:
    """A fluid font size is no smaller than its first argument."""
    if len(parts) != 5 or parts[1::2] != [",", ","]:
        raise Unknown
    least, _, most = map(_length, parts[::2])
    if most.number > (100 if most.unit == "px" else 6):
        raise Unknown
    return {"font-size": least, DOUBTFUL: True}


def _offset(name: str, tokens: list[Any]) -> Effects:
    for logical, side in _LOGICAL.items():
        name = name.replace(logical, side)
    token = _only(tokens)
    if token.type == "ident":
        return {name: "initial"} if _word(token) == "auto" and not name.startswith("padding") else {}
    if token.type == "function" and name.startswith(("padding", "margin")):
        return {name: _calculated(token), DOUBTFUL: True}
    length = _length(token)
    return {} if length.number < 0 and name.startswith("padding") else {name: length} | _quirk(tokens)


def _sides(name: str, tokens: list[Any]) -> Effects:
    if len(tokens) > 4:
        return {}
    order = {1: (0, 0, 0, 0), 2: (0, 1, 0, 1), 3: (0, 1, 2, 1), 4: (0, 1, 2, 3)}[len(tokens)]
    sides = [_offset(longhand, [tokens[index]]) for longhand, index in zip(_LONGHANDS[name], order, strict=True)]
    return {key: value for side in sides for key, value in side.items()} if all(sides) else {}


def _font(name: str, tokens: list[Any]) -> Effects:
    for index, token in enumerate(tokens):
        weight = token.type == "number" and token.value != 0
        if not weight and (token.type != "ident" or _word(token) in _FONT_SIZES):
            found, family = _size("font-size", [token]) | {"line-height": "initial"}, tokens[index + 1 :]
            if len(family) > 1 and family[0] == "/":
                found, family = found | _size("line-height", family[1:2]), family[2:]
            shape = "".join("," if part == "," else part.type[0] for part in family)
            plain = index <= 1 and all(_word(part) in ("bold", "normal", "italic") for part in tokens[:index])
            return found if plain and re.fullmatch("(?:s|i+)(?:,(?:s|i+))*", shape) else found | {DOUBTFUL: True}
    return {}


def _content(name: str, tokens: list[Any]) -> Effects:
    if any(token.type != "string" and _word(token) not in ("none", "normal") for token in tokens):
        raise Unknown
    text = "".join(token.value for token in tokens if token.type == "string")
    return {name: (text,) if tokens[0].type == "string" else "initial"}


def _list_style(name: str, tokens: list[Any]) -> Effects:
    for token in tokens:
        if token.type == "string" and any(map(str.isalnum, token.value)):
            raise Unknown
        if token.type == "function" and token.lower_name != "url":
            raise Unknown
    return {}


def _clip(name: str, tokens: list[Any]) -> Effects:
    return {name: "initial" if _word(tokens[0]) in _INERT else "clipped"}


_LONGHANDS = {
    "margin": [f"margin-{side}" for side in SIDES],
    "padding": [f"padding-{side}" for side in SIDES],
    "background": ["background-color", "background-image"],
    "font": ["font-size", "line-height"],
    "overflow": ["overflow-x", "overflow-y"],
}
_READERS: dict[str, Callable[[str, list[Any]], Effects]] = {
    **dict.fromkeys(_KEYWORDS, _keyword),
    **dict.fromkeys(("color", "background-color"), _colour),
    **dict.fromkeys(("background", "background-image"), _background),
    **dict.fromkeys(("font-size", "line-height", "width", "height", "max-width", "max-height"), _size),
    **dict.fromkeys((f"{box}-{side}" for box in ("margin", "padding") for side in (*SIDES, *_LOGICAL)), _offset),
    **dict.fromkeys((*SIDES, "text-indent"), _offset),
    **dict.fromkeys(("margin", "padding"), _sides),
    **dict.fromkeys(("list-style", "list-style-type"), _list_style),
    "overflow": _overflow,
    "opacity": _opacity,
    "font": _font,
    "content": _content,
    "clip": _clip,
}
