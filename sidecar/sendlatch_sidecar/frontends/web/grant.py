"""One grant: its page, its HTML in a sandbox, and its files."""

import asyncio
import base64
import re
from urllib.parse import quote

import nh3
import orjson
from starlette.responses import HTMLResponse, Response

from sendlatch._message import html as markup
from sendlatch.errors import NotFound, SendlatchError
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.frontends.web.inbox import grant_revision, just_decided
from sendlatch_sidecar.review.edits import BODIES
from sendlatch_sidecar.screening.characters import visible

_SANDBOX = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'self'"
)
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


async def show(exchange: Exchange, problem: SendlatchError | None = None) -> Response:
    grant = await exchange.grant()
    history = await exchange.gate.list_events(exchange.credential, ListEventsRequest(grant_id=grant.id, page_size=5000))
    return await exchange.page(
        "grant.html",
        problem,
        grant=grant,
        events=[orjson.loads(line) for line in history.events],
        done=await just_decided(exchange),
        revision=grant_revision(grant),
    )


async def preview(exchange: Exchange) -> Response:
    html = await asyncio.to_thread(_inert, (await exchange.grant()).action)
    return HTMLResponse(_FRAME.format(_FRAME_STYLE) + html, headers={"content-security-policy": _SANDBOX})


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


async def download(exchange: Exchange) -> Response:
    action, part = (await exchange.grant()).action, exchange.request.path_params["part"]
    files = {str(index): file for index, file in enumerate(action.attachments)}
    if part in BODIES:
        name, content = f"{part}.txt", getattr(action, part).encode()
    elif part in files:
        name, content = visible(files[part].filename) or "attachment", files[part].content
    else:
        raise NotFound("This email has no such attachment.")
    disposition = f"attachment; filename*=utf-8''{quote(name, safe='')}"
    headers = {"content-disposition": disposition, "content-security-policy": "sandbox; default-src 'none'"}
    return Response(content, headers=headers, media_type="application/octet-stream")
