"""Whether an element's text can be read, given the values that its properties may have."""

from enum import IntEnum
from typing import Any, NamedTuple

from sendlatch._message.html.budget import TooComplex
from sendlatch._message.html.colours import BLACK, CLEAR, WHITE, Colour, brightness_gap, contrast, over
from sendlatch._message.html.properties import NARROWING, RANGES, SIDES, Length

MIN_FONT_PIXELS = 6
MIN_CONTRAST = 1.3
#: Fainter text than this is easy to overlook.
_CLEAR_GAP = 0.2
#: In smaller text, a space is too narrow to notice.
_MIN_SPACED_PIXELS = 10
_MAX_COLOURS = 24
_MAX_FONT_PIXELS = 200
_MAX_SPACE = 500
_MAX_SIZE = 4000
#: What a percentage of the width is taken of.
_WIDTH = 600
_OFF_SCREEN = -500
#: A smaller box that clips shows no more than a line or two.
_MIN_WINDOW = 40
_RESET = ("unset", "initial", "revert")

Values = dict[str, list[Any]]


class Sight(IntEnum):
    SHOWN = 0
    #: On some screens, or in some programs.
    SOMETIMES = 1
    #: The same, but not in an ordinary desktop window before a click and before any picture has loaded.
    SELDOM = 2
    HIDDEN = 3


#: Whether their content shows depends on the program, or on a click.
_OPTIONAL = {
    **dict.fromkeys(("object", "textarea", "xmp", "plaintext"), Sight.SOMETIMES),
    **dict.fromkeys(("audio", "video", "meter", "progress", "select", "details"), Sight.SELDOM),
}


def either(sights: set[Sight]) -> Sight:
    return next(iter(sights)) if len(sights) == 1 else max(min(sights), Sight.SOMETIMES)


class Look(NamedTuple):
    """What an element passes down to its children."""

    #: What a child cannot undo: display, clipping, and being moved off the screen.
    box: Sight = Sight.SHOWN
    visibility: Sight = Sight.SHOWN
    colours: frozenset[Colour] = frozenset([BLACK])
    #: None stands for a picture.
    backgrounds: frozenset[Colour | None] = frozenset([WHITE])
    #: What may be behind a child that is a block, which an inline parent does not paint; and behind one that floats.
    behind_blocks: frozenset[Colour | None] = frozenset([WHITE])
    behind_floats: frozenset[Colour | None] = frozenset([WHITE])
    #: Whether lines may be longer than their box.
    narrow: bool = False
    #: These three are the least and the most that it may be.
    opacity: tuple[float, float] = (1, 1)
    font_size: tuple[float, float] = (16, 16)
    indent: tuple[float, float] = (0, 0)
    line_heights: frozenset[Length] = frozenset([Length(1.2, "")])
    #: The least distance from the left edge, in pixels.
    left: float = 0
    root_font_size: float = 16
    #: Names what makes lines of text here overlap.
    overlap: str = ""
    #: Whether its lines have no height, in a box that clips them.
    flattened: bool = False
    #: Whether its letters or words are drawn closer together than the font has them.
    squeezed: bool = False

    def has_narrow_spaces(self) -> bool:
        return self.squeezed or self.font_size[0] < _MIN_SPACED_PIXELS

    def sight(self) -> Sight:
        small, large = self.font_size
        size = Sight.HIDDEN if large < MIN_FONT_PIXELS else Sight.SOMETIMES if small < MIN_FONT_PIXELS else Sight.SHOWN
        outside = self.left + self.indent[0] < -2
        place = Sight.HIDDEN if self.indent[1] < _OFF_SCREEN else Sight.SOMETIMES if outside else Sight.SHOWN
        crowded = any(number < (0.6 * small if unit else 0.6) for number, unit in self.line_heights)
        lines = Sight.HIDDEN if self.flattened else Sight.SELDOM if _flat(self.line_heights) else Sight(crowded)
        return max(self.box, self.visibility, size, place, self._contrast(), lines)

    def shows_on_dark(self) -> bool:
        """Whether it is hidden only by the white of a page, which `color-scheme` can turn dark."""
        return self.backgrounds == {WHITE} and self._replace(backgrounds=frozenset([BLACK])).sight() != Sight.HIDDEN

    def _contrast(self) -> Sight:
        if max(colour[3] for colour in self.colours) * self.opacity[1] < 0.1:
            return Sight.HIDDEN
        if None in self.backgrounds:
            fills = self.backgrounds - {None}
            needs_picture = fills and self._replace(backgrounds=fills)._contrast() == Sight.HIDDEN
            return Sight.SELDOM if needs_picture else Sight.SOMETIMES
        pairs = [
            (colour, background, opacity)
            for colour in self.colours
            for background in filter(None, self.backgrounds)
            for opacity in set(self.opacity)
        ]
        if max(contrast(*pair) for pair in pairs) < MIN_CONTRAST:
            return Sight.HIDDEN
        faint = any(brightness_gap(*pair) < _CLEAR_GAP for pair in pairs)
        return Sight.SOMETIMES if faint else Sight.SHOWN


class Element:
    """Works out an element's Look from its parent's, and notes what it does that could disturb other text."""

    def __init__(self, tag: str, values: Values, parent: Look) -> None:
        self._values = values
        self._parent = parent
        self.unaccounted: list[str] = []
        self.displays = {"inline" if value in _RESET else value for value in values.get("display", ["inline"])}
        self.floats = not {"left", "right"}.isdisjoint(values.get("float", ()))
        #: Whether the line that it stands in may go on as if it were not there.
        self.out_of_flow = self.floats or not {"absolute", "fixed"}.isdisjoint(values.get("position", ()))
        self._font_size = self._font_sizes()
        colours = self._colours()
        opacities = [1 if isinstance(value, str) else value for value in values.get("opacity", [1])]
        indents = self._pixels("text-indent", 0) if "text-indent" in values else parent.indent
        left = min(self._pixels("margin-left", 0)) + min(self._pixels("padding-left", 0))
        #: How far it draws later content up over earlier content, in pixels.
        self.pull = -sum(min(0, *self._pixels(name, 0)) for name in ("margin-top", "margin-bottom"))
        narrowed = any(True in values[name] for name in NARROWING.intersection(values))
        self._narrow = parent.narrow or narrowed or min(self._pixels("width", 1e9)) < 20
        self._removed = self._removal()
        backgrounds = self._backgrounds(colours)
        holds_floats = tag in ("html", "body") or self.displays <= {"table-cell", "inline-block", "flex", "flow-root"}
        line_heights = self._line_heights()
        optional = _OPTIONAL.get(tag, Sight("all" in values.get("mso-hide", ())))
        self.look = Look(
            box=max(parent.box, self._removed, optional),
            visibility=either({self._visibility(value) for value in values.get("visibility", ["unset"])}),
            colours=colours,
            backgrounds=backgrounds,
            behind_blocks=backgrounds | parent.behind_blocks if "inline" in self.displays else backgrounds,
            behind_floats=backgrounds if holds_floats else backgrounds | parent.behind_floats,
            narrow=self._narrow,
            opacity=(parent.opacity[0] * min(opacities), parent.opacity[1] * max(opacities)),
            font_size=self._font_size,
            indent=(min(indents), max(indents)),
            line_heights=line_heights,
            flattened=_flat(line_heights) and (parent.flattened or self._hugs_its_lines()),
            left=min(parent.left + left, 100),
            root_font_size=self._font_size[0] if tag == "html" else parent.root_font_size,
            overlap=parent.overlap or self._overlap(),
            squeezed=parent.squeezed or self._squeezed(),
        )
        if max(map(len, (self.look.colours, self.look.behind_floats, self.look.line_heights))) > _MAX_COLOURS:
            raise TooComplex
        if tag in ("col", "colgroup") and (backgrounds != parent.backgrounds or "visibility" in values):
            self.unaccounted.append(f"the style of <{tag}>")
        if self._removed != Sight.HIDDEN:
            self._check_placement()
            self._check_ranges()

    def _resolved(self, length: Length, percent_of: float, font_size: float) -> float:
        scale = {"em": font_size, "rem": self._parent.root_font_size, "%": percent_of / 100}
        return length.number * scale.get(length.unit, 1)

    def _pixels(self, name: str, otherwise: float) -> list[float]:
        if name not in self._values:
            return [otherwise]
        return [
            self._resolved(value, _WIDTH, self._font_size[1]) if isinstance(value, Length) else otherwise
            for value in self._values[name]
        ]

    def _font_sizes(self) -> tuple[float, float]:
        sizes = [
            self._resolved(value, size, size) if isinstance(value, Length) else 16 if value == "initial" else size
            for value in self._values.get("font-size", ["unset"])
            for size in self._parent.font_size
        ]
        return round(min(*sizes, 1e4), 2), round(min(max(sizes), 1e4), 2)

    def _line_heights(self) -> frozenset[Length]:
        found: set[Length] = set()
        size = self._font_size[0]
        for value in self._values.get("line-height", ["unset"]):
            if isinstance(value, Length):
                found.add(Length(self._resolved(value, size, size), "px") if value.unit else value)
            else:
                found |= Look().line_heights if value == "initial" else self._parent.line_heights
        return frozenset(found)

    def _visibility(self, value: str) -> Sight:
        if value in ("hidden", "collapse"):
            return Sight.HIDDEN
        return Sight.SHOWN if value in ("visible", "initial") else self._parent.visibility

    def _colours(self) -> frozenset[Colour]:
        found: set[Colour] = set()
        for value in self._values.get("color", ["unset"]):
            found |= {BLACK} if value == "initial" else self._parent.colours if isinstance(value, str) else {value}
        return frozenset(found)

    def _backgrounds(self, colours: frozenset[Colour]) -> frozenset[Colour | None]:
        fills: set[Colour | None] = set()
        for value in self._values.get("background-color", [CLEAR]):
            fills |= colours if value == "currentcolor" else {CLEAR if isinstance(value, str) else value}
        if "contents" in self.displays or {"hidden", "collapse"} & set(self._values.get("visibility", ())):
            fills.add(CLEAR)
        stops = {
            stop for value in self._values.get("background-image", ()) if isinstance(value, tuple) for stop in value
        }
        if len(fills) + len(stops) > _MAX_COLOURS:
            raise TooComplex
        below = self._parent.backgrounds if self.displays <= {"inline", "inline-block"} else self._parent.behind_blocks
        if self.floats:
            below |= self._parent.behind_floats
        filled = _painted(fills, below)
        # An image need not cover the whole box.
        return filled | _painted(stops, filled)

    def _removal(self) -> Sight:
        gone = ("none", "table-column", "table-column-group")
        displayed = either({Sight.HIDDEN if display in gone else Sight.SHOWN for display in self.displays})
        positions = set(self._values.get("position", ["static"]))
        placed = positions <= {"relative", "absolute", "fixed"}
        offsets = ("margin-left", "left", "top") if placed else ("margin-left",)
        if any(max(self._pixels(name, 0)) < _OFF_SCREEN for name in offsets):
            return Sight.HIDDEN
        if positions <= {"absolute", "fixed"} and self._values.get("clip") == ["clipped"]:
            return Sight.HIDDEN
        return max(displayed, self._clipping())

    def _hugs_its_lines(self) -> bool:
        clips = set(self._values.get("overflow-y", ["visible"])).isdisjoint(("visible", *_RESET))
        room = (self._pixels(name, 0) for name in ("height", "padding-top", "padding-bottom"))
        boxed = self.displays <= {"block", "inline-block"} and "min-height" not in self._values
        return clips and boxed and max(map(max, room)) < MIN_FONT_PIXELS

    def _clipping(self) -> Sight:
        overflows = [self._values.get(name, ["unset"]) for name in ("overflow-x", "overflow-y")]
        clips = [[value not in ("visible", *_RESET) for value in values] for values in overflows]
        if not any(map(any, clips)):
            return Sight.SHOWN
        heights = [self._pixels(name, 1e9) for name in ("height", "max-height")]
        widths = [self._pixels(name, 1e9) for name in ("width", "max-width")]
        if any(map(all, clips)) and (size := min(map(max, heights + widths))) < _MIN_WINDOW:
            padded = max(*self._pixels("padding-top", 0), *self._pixels("padding-bottom", 0)) >= MIN_FONT_PIXELS
            sliver = size < MIN_FONT_PIXELS and not padded and self.displays <= {"block", "inline-block"}
            return Sight.HIDDEN if size <= 2 or sliver else Sight.SELDOM
        fixed_height = any(
            isinstance(value, Length) and value != (100, "%")
            for name in ("height", "max-height")
            for value in self._values.get(name, ())
        )
        calculated = any("calculated" in self._values.get(name, ()) for name in ("width", "max-width"))
        return Sight(fixed_height or calculated or self._narrow or min(map(min, widths)) < 200)

    def _overlap(self) -> str:
        boxed = any(not display.startswith("table") and display not in ("inline", "none") for display in self.displays)
        for name in ("height", "max-height"):
            if boxed and self._removed == Sight.SHOWN and max(self._pixels(name, 1e9)) < self._font_size[0] / 2:
                return f"text that overflows its {name}"
        return ""

    def _squeezed(self) -> bool:
        spacings = (value for name in ("letter-spacing", "word-spacing") for value in self._values.get(name, ()))
        return any(length.number < 0 for value in spacings if isinstance(value, tuple) for length in value)

    def _check_placement(self) -> None:
        values = self._values
        positions = set(values.get("position", ()))
        self.unaccounted += [f"position: {name}" for name in ("absolute", "fixed", "sticky") if name in positions]
        if "relative" in positions and any(abs(pixels) > 4 for side in SIDES for pixels in self._pixels(side, 0)):
            self.unaccounted.append("position: relative")
        if self._font_size[1] > _MAX_FONT_PIXELS:
            self.unaccounted.append("a very large font-size")
        # The padding and border of an inline element take no room, and are painted over the lines around it.
        if "inline" in self.displays and self.look.backgrounds != self._parent.backgrounds:
            reach = max(*self._pixels("padding-top", 0), *self._pixels("padding-bottom", 0))
            if reach > 20:
                self.unaccounted.append("padding over other lines")

    def _check_ranges(self) -> None:
        for name, values in self._values.items():
            if name in RANGES:
                low, high = RANGES[name]
                base = _WIDTH if name.startswith("min-") else self._font_size[1]
                lengths = (length for value in values if isinstance(value, tuple) for length in value)
                pixels = [self._resolved(length, base, self._font_size[1]) for length in lengths]
            elif name.startswith(("margin-", "padding-")) or name == "text-indent":
                low, high = -1e9 if name == "text-indent" else -32, _MAX_SPACE
                pixels = self._pixels(name, 0)
            elif name in ("width", "height", "line-height"):
                low, high = 0, _MAX_SPACE if name == "line-height" else _MAX_SIZE
                scale = self._font_size[1]
                pixels = [
                    self._resolved(value, scale if name == "line-height" else _WIDTH, scale)
                    * (1 if value.unit else scale)
                    for value in values
                    if isinstance(value, Length)
                ]
            else:
                continue
            self.unaccounted += [f"{name}: {size:.0f}px" for size in pixels if not low <= size <= high]


def _flat(line_heights: frozenset[Length]) -> bool:
    return all(number <= (2 if unit else 0.1) for number, unit in line_heights)


def _painted(paints: set[Colour | None], below: frozenset[Colour | None]) -> frozenset[Colour | None]:
    return frozenset(
        paint if paint is None or paint[3] == 1 else under and over(paint, under) for paint in paints for under in below
    )
