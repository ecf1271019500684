"""The images that an email carries, as data: addresses."""

import base64
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from sendlatch._message.html.attributes import address
from sendlatch.v1.action_pb2 import Attachment

_MAX_INLINED = 30 * 2**20
# A browser runs and loads nothing for SVG that is used as an image.
_TYPES = re.compile(r"(?i)image/(?:png|x-png|apng|p?jpe?g|gif|webp|avif|bmp|x-icon|svg\+xml)")


class Images:
    def __init__(self, attachments: Iterable[Attachment]) -> None:
        self._files = {file.content_id: file for file in reversed(list(attachments)) if file.content_id}
        self._room = _MAX_INLINED

    def inlined(self, source: str) -> str | None:
        """None for one that is remote, missing, or of a kind that browsers do not show. It is safe inside quotes."""
        scheme, _, rest = address(source).partition(":")
        if scheme.lower() == "data" and _TYPES.match(rest):
            return "data:" + quote(rest, safe="/+;,=%") if self._take(len(rest)) else None
        file = (self._files.get(unquote(rest)) or self._files.get(rest)) if scheme.lower() == "cid" else None
        if file and (kind := _TYPES.match(file.content_type)) and self._take(len(file.content) * 4 // 3):
            return f"data:{kind[0].lower().replace('jpg', 'jpeg')};base64,{base64.b64encode(file.content).decode()}"
        return None

    def _take(self, size: int) -> bool:
        """One image may be used any number of times."""
        if size > self._room:
            return False
        self._room -= size
        return True
