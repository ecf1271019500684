"""Colours, and whether text in one can be read on another."""

import re
from functools import lru_cache
from typing import Any

from tinycss2 import color4

#: Red, green, blue and alpha, each from 0 to 1.
Colour = tuple[float, float, float, float]

BLACK: Colour = (0, 0, 0, 1)
WHITE: Colour = (1, 1, 1, 1)
CLEAR: Colour = (0, 0, 0, 0)
_SYSTEM = {"windowtext": BLACK, "canvastext": BLACK, "buttontext": BLACK, "window": WHITE, "canvas": WHITE}


def from_css(token: Any) -> Colour | None:
    """None if it is not a colour, or is one outside sRGB."""
    if getattr(token, "lower_value", "") in _SYSTEM:
        return _SYSTEM[token.lower_value]
    colour = _parsed(token)
    if not isinstance(colour, color4.Color) or colour.space not in ("srgb", "hsl", "hwb"):
        return None
    red, green, blue, alpha = (min(1.0, max(0.0, part or 0.0)) for part in colour.to("srgb"))
    return red, green, blue, alpha


def _parsed(value: Any) -> Any:
    try:
        return color4.parse_color(value)
    except (ValueError, IndexError, ArithmeticError):  # tinycss2 raises on some faulty arguments, as in color().
        return None


def from_attribute(value: str) -> str:
    """As CSS. The HTML standard makes a colour of nearly any text: bgcolor="fff" is almost black."""
    if not value or (value := value.strip("\t\n\f\r ").lower()) == "transparent":
        return ""
    if re.fullmatch("#[0-9a-f]{3}", value) or (value.isalpha() and isinstance(_parsed(value), color4.Color)):
        return value
    digits = re.sub("[^0-9a-f]", "0", re.sub("[\U00010000-\U0010ffff]", "00", value)[:128].removeprefix("#"))
    size = max(1, -(-len(digits) // 3))
    parts = [digits.ljust(3 * size, "0")[start : start + size][-8:] for start in (0, size, 2 * size)]
    while len(parts[0]) > 2 and all(part[0] == "0" for part in parts):
        parts = [part[1:] for part in parts]
    return "#" + "".join(part[:2].zfill(2) for part in parts)


def over(top: Colour, below: Colour, opacity: float = 1) -> Colour:
    alpha = top[3] * opacity
    red, green, blue = (round(top[i] * alpha + below[i] * (1 - alpha), 3) for i in range(3))
    return red, green, blue, 1


@lru_cache(maxsize=1024)
def contrast(text: Colour, background: Colour, opacity: float) -> float:
    """WCAG's ratio: 1 for the same colour, 21 for black on white."""
    darker, lighter = sorted([_luminance(over(text, background, opacity)), _luminance(background)])
    return (lighter + 0.05) / (darker + 0.05)


@lru_cache(maxsize=1024)
def brightness_gap(text: Colour, background: Colour, opacity: float) -> float:
    """From 0 to 1. The ratio overrates dark colours on one another, such as a plain link on navy."""
    painted = over(text, background, opacity)
    return abs(sum(weight * (painted[i] - background[i]) for i, weight in enumerate((0.299, 0.587, 0.114))))


def _luminance(colour: Colour) -> float:
    linear = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in colour[:3])
    return float(sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True)))
