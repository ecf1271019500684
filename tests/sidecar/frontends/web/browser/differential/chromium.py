"""Which words Chromium paints, judged by pixels alone.

A document is drawn twice, the second time with other digits in a marker word. Whatever differs is that word as a
person sees it, whether it comes from text, an attribute or a stylesheet, and whatever clips, covers or fades it.
"""

import base64
import io
import re
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageChops

from tests.sidecar.frontends.web.browser.differential.documents import MARKER

ORIGIN = "http://frames.example"
FRAMES, ROOM = 40, 4000
_SCRIPT = (Path(__file__).parent / "frames.js").read_text()
# Digits are all as wide as each other, so the swap moves nothing.
_OTHER_DIGITS = str.maketrans("23456789", "47924753")


class View(NamedTuple):
    width: int
    dark: bool


DESKTOP = View(720, dark=False)
VIEWS = [DESKTOP, View(375, dark=True), View(375, dark=False), View(720, dark=True)]


class Ink(IntEnum):
    """The steps between NONE and PLAIN keep a word that is on the border from being held against either side."""

    NONE, FAINT, LEGIBLE, PLAIN = range(4)


#: The least difference in colour, weighted as the eye does and out of 255, then height and length in pixels.
_LEAST = {Ink.PLAIN: (48, 6, 20), Ink.LEGIBLE: (36, 5, 15), Ink.FAINT: (12, 3, 6)}


class Seen(NamedTuple):
    ink: dict[str, Ink]
    #: The target and the text of each link that is laid out.
    links: list[tuple[str, str]]
    text: str


def _ink(difference):
    for ink, (contrast, height, length) in _LEAST.items():
        if box := difference.point([0] * contrast + [255] * (256 - contrast)).getbbox():
            short, long = sorted((box[2] - box[0], box[3] - box[1]))
            if short >= height and long >= length:
                return ink
    return Ink.NONE


def _overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _rounds(markers, boxes):
    """Markers whose places are known and apart share a drawing. Each of the others gets its own."""
    apart = {}
    for marker in markers:
        if marker in boxes and not any(_overlap(boxes[marker], box) for box in apart.values()):
            apart[marker] = boxes[marker]
        else:
            yield {marker: None}
    if apart:
        yield apart


def _swapped(source, markers):
    return re.sub(MARKER, lambda found: found[0].translate(_OTHER_DIGITS) if found[0] in markers else found[0], source)


class Frames:
    """A tab of frames under one content security policy. No request leaves it, and `requests` lists those tried."""

    def __init__(self, context, policy):
        assert policy.startswith("sandbox")
        self.requests, self._policy = [], policy
        self._page = context.new_page()
        self._page.set_viewport_size({"width": DESKTOP.width, "height": ROOM})
        self._page.route("**/*", self._answer)
        self._page.goto(f"{ORIGIN}/")
        self._devtools = context.new_cdp_session(self._page)
        self._devtools.send("Emulation.setScrollbarsHidden", {"hidden": True})

    def _answer(self, route):
        if route.request.url == f"{ORIGIN}/":
            # The frames inherit the policy. Its sandbox moves to them, opened so that the outer page can reach in.
            sandbox, _, rest = self._policy.removeprefix("sandbox").removeprefix(" allow-same-origin").partition(";")
            body = "<!doctype html>" + f'<iframe sandbox="allow-same-origin {sandbox}"></iframe>' * FRAMES
            route.fulfill(content_type="text/html; charset=utf-8", body=body, headers={"content-security-policy": rest})
        else:
            self.requests.append(route.request.url)
            route.abort()

    def _draw(self, sources, view):
        self._page.emulate_media(color_scheme="dark" if view.dark else "light")
        done = 0
        while done < len(sources):
            given = {"sources": sources[done : done + FRAMES], "room": ROOM, "marker": MARKER, **view._asdict()}
            frames = self._page.evaluate(_SCRIPT, given)
            shot = self._devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})
            sheet = Image.open(io.BytesIO(base64.b64decode(shot["data"]))).convert("RGB")
            for frame in frames:
                yield frame, sheet.crop((0, frame["top"], view.width, frame["top"] + frame["height"]))
            done += len(frames)

    def look(self, documents, view):
        """`documents` are pairs of HTML and the markers to look for. Gives a `Seen` for each."""
        drawn = list(self._draw([source for source, _ in documents], view))
        seen = [Seen({}, frame["links"], frame["text"]) for frame, _ in drawn]
        rounds = [
            (index, boxes)
            for index, ((_, markers), (frame, _)) in enumerate(zip(documents, drawn, strict=True))
            for boxes in _rounds(markers, frame["boxes"])
        ]
        redrawn = self._draw([_swapped(documents[index][0], boxes) for index, boxes in rounds], view)
        for (index, boxes), (_, image) in zip(rounds, redrawn, strict=True):
            difference = ImageChops.difference(drawn[index][1], image).convert("L")
            for marker, box in boxes.items():
                seen[index].ink[marker] = _ink(difference.crop(_within(box, difference)) if box else difference)
        return seen


def _within(box, image):
    return [min(max(edge, 0), limit) for edge, limit in zip(box, image.size * 2, strict=True)]
