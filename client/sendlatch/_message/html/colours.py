"""Colours, and whether text in one can be read on another."""

import math
import re
from functools import lru_cache
from typing import Any

from tinycss2 import color4

#: Red, green, blue and alpha, each from 0 to 1.
Colour = tuple[float, float, float, float]

BLACK: Colour = (0, 0, 0, 1)
WHITE: Colour = (1, 1, 1, 1)
CLEAR: Colour = (0, 0, 0, 0)
_OKLAB_TO_CONES = ((0.3963378, 0.2158038), (-0.1055613, -0.0638542), (-0.0894842, -1.2914855))
_CONES_TO_RGB = ((4.076742, -3.307712, 0.23097), (-1.268438, 2.609757, -0.341319), (-0.004196, -0.703419, 1.707615))
_SYSTEM = {"windowtext": BLACK, "canvastext": BLACK, "buttontext": BLACK, "window": WHITE, "canvas": WHITE}


def from_css(token: Any) -> Colour | None:
    """None if it is not a colour, or is in a space other than sRGB and Oklab."""
    if getattr(token, "lower_value", "") in _SYSTEM:
        return _SYSTEM[token.lower_value]
    colour = _parsed(token)
    if not isinstance(colour, color4.Color) or colour.space not in ("srgb", "hsl", "hwb", "oklab", "oklch"):
        return None
    if colour.space.startswith("ok") and not all(abs(part or 0) < 1e6 for part in colour.coordinates):
        return None
    parts = (*_from_oklab(colour), colour.alpha) if colour.space.startswith("ok") else colour.to("srgb")
    red, green, blue, alpha = (min(1.0, max(0.0, part or 0.0)) for part in parts)
    return red, green, blue, alpha


def _parsed(value: Any) -> Any:
    try:
        return color4.parse_color(value)
    except (ValueError, IndexError, ArithmeticError):  # tinycss2 raises on some faulty arguments, as in color().
        return None


def _from_oklab(colour: Any) -> list[float]:
    """tinycss2 does not convert these to sRGB."""
    lightness, a, b = (part or 0.0 for part in colour.coordinates)
    if colour.space == "oklch":
        a, b = max(a, 0) * math.cos(math.radians(b)), max(a, 0) * math.sin(math.radians(b))
    cones = [(min(1, max(0, lightness)) + x * a + y * b) ** 3 for x, y in _OKLAB_TO_CONES]
    linear = (sum(weight * cone for weight, cone in zip(row, cones, strict=True)) for row in _CONES_TO_RGB)
    return [12.92 * part if part <= 0.0031308 else 1.055 * part ** (1 / 2.4) - 0.055 for part in linear]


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
