"""Flags on where links lead."""

import re
from collections.abc import Iterator

from sendlatch._message.html import Link
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains
from sendlatch_sidecar.screening.flags.making import DANGER, flag
from sendlatch_sidecar.screening.reading import Reading
from sendlatch_sidecar.screening.urls import host

_HOST_IN_TEXT = re.compile(
    r"(?i)(?<![\w@.-])(?:https?://([\w.-]+)|(www\.[\w.-]+|[\w.-]+\.(?:com|org|net|edu|gov|io|co|ai|app|dev"
    r"|info|biz|example|uk|de|fr|eu|ca|au|jp|cn|in|ru|br|nl|ch|us)\b)(?![\w@-]))"
)


def flags(reading: Reading) -> Iterator[Flag]:
    misleading = (f"{link.text[:60]} opens {host(link.target)}" for link in reading.links if misleads(link))
    yield from flag("misleading_link", DANGER, "A link names one site and opens another", misleading)


def misleads(link: Link) -> bool:
    """Whether the link's words name one host and it goes to another."""
    target = domains.readable(host(link.target)).removeprefix("www.")
    named = (domains.readable((a or b).lower().rstrip(".")) for a, b in _HOST_IN_TEXT.findall(link.text[:500]))
    return bool(target) and any(not domains.within(target, [name.removeprefix("www.")]) for name in named)
