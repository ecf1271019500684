"""The style that an element has before any CSS: the browser's own, and that of attributes such as bgcolor."""

import re

from sendlatch._message.html import colours
from sendlatch._message.html.attributes import can_load
from sendlatch._message.html.tags import BLOCKS, TABLE_PARTS, names

#: Their content is not part of the email's words, unless CSS displays it.
SOURCE = names("head title style script")
#: The attributes that `css` reads.
ATTRIBUTES = names("hidden popover open color text bgcolor background size width height type")

_UNSHOWN = SOURCE | names("template noembed noframes datalist rp")
_LINES = BLOCKS | names("html body legend option optgroup textarea select br")
_OWN = {
    **dict.fromkeys(_LINES, "display:block"),
    **dict.fromkeys(TABLE_PARTS, "display:table-cell"),
    **dict.fromkeys(_UNSHOWN, "display:none"),
    **dict.fromkeys(("small", "sub", "sup"), "font-size:smaller"),
    **dict.fromkeys(("ul", "ol", "dd", "blockquote"), "display:block;padding-left:40px"),
    **dict.fromkeys(("img", "button", "input"), "display:inline-block"),
    **{f"h{n}": f"display:block;font-size:{size}em" for n, size in enumerate((2, 1.5, 1.17, 1, 0.83, 0.67), 1)},
    "big": "font-size:larger",
    "mark": "color:#000;background-color:#ff0",
    "body": "display:block;margin-left:8px",
}


def css(tag: str, attributes: dict[str, str]) -> str:
    found = [_OWN.get(tag, "")]
    if "hidden" in attributes or "popover" in attributes or (tag == "dialog" and "open" not in attributes):
        found.append("display:none")
    if tag == "input" and attributes.get("type", "").lower() == "hidden":
        found.append("display:none!important")
    if tag in ("font", "body"):
        found.append("color:" + colours.from_attribute(attributes.get("color" if tag == "font" else "text", "")))
    if tag == "font" and re.match(r"\s*[+-]?\d", attributes.get("size", "")):
        found.append("font-size:small")  # Every size that it can name is legible.
    if tag == "body" or tag in TABLE_PARTS:
        found.append("background-color:" + colours.from_attribute(attributes.get("bgcolor", "")))
        if can_load(attributes.get("background", "")):
            found.append("background-image:url(cid:picture)")
    if tag in TABLE_PARTS or tag in ("img", "hr"):
        for name in ("width", "height"):
            if size := re.match(r"\s*([0-9]{1,9})[0-9.]*(%?)", attributes.get(name, "")):
                found.append(f"{name}:{size[1]}{size[2] or 'px'}")
    return ";".join(found)
