"""An HTML body as a document that runs and loads nothing."""

import base64
import re

import nh3

from sendlatch._message import html as markup
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.screening.characters import visible

_LOOKS = {"style", "class", "id", "dir", "lang", "title", "align", "valign", "bgcolor", "color", "face", "size"}
_LOOKS |= {"width", "height", "border", "cellpadding", "cellspacing", "colspan", "rowspan", "hidden"}
_CSS_LOAD = re.compile(r"url\(|image-set\(|@import|\\", re.IGNORECASE)
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_INLINED_BYTES = 30 * 2**20
# An HTML parser's time grows with the square of the nesting.
_DEEPEST = 500
_FRAME = "<!doctype html><html lang=en><meta charset=utf-8><title>HTML body</title><style>{}</style>"
_FRAME_STYLE = (
    "body{font:15px/1.5 sans-serif;margin:16px;overflow-wrap:anywhere}"
    "a{color:#15c;text-decoration:underline}img{max-width:100%}"
)


def preview(action: EmailAction) -> str:
    return _FRAME.format(_FRAME_STYLE) + _inert(action)


def _inert(action: EmailAction) -> str:
    """The sandbox and its policy already stop scripts and loads. This takes them out as well."""
    page = markup.read(action.html)
    if not page.whole or page.depth > _DEEPEST:
        return "<p>This HTML is too long or malformed to preview. Read its source.</p>"
    images = {
        f"cid:{file.content_id}": f"data:{file.content_type};base64,{base64.b64encode(file.content).decode()}"
        for file in action.attachments
        if file.content_id and file.content_type.lower() in _IMAGES
    }
    room = _INLINED_BYTES

    def attribute(tag: str, name: str, value: str) -> str | None:
        nonlocal room
        if name == "src":
            image = value if value.startswith(tuple(f"data:{kind};" for kind in _IMAGES)) else images.get(value, "")
            room -= len(image)  # One image may be used any number of times.
            return image if image and room > 0 else None
        return _CSS_LOAD.sub("blocked(", value) if name == "style" else value

    cleaned = nh3.clean(
        action.html,
        tags=nh3.ALLOWED_TAGS | {"style", "font", "tfoot", "section", "main", "big"},
        clean_content_tags={"script", "title"},
        attributes={"*": _LOOKS, "img": {"src", "alt"}},
        attribute_filter=attribute,
        url_schemes={"cid", "data"},
        link_rel=None,
    )
    return visible(re.sub(r"(?s)<style.*?</style>", lambda sheet: _CSS_LOAD.sub("blocked(", sheet[0]), cleaned))
