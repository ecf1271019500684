"""URLs as a browser reads them."""

import re
from urllib.parse import urlsplit

URL = re.compile(r"""(?i)(?:https?://|www\.)[^\s<>"]+""")


def written_in(text: str) -> list[str]:
    """The URLs that a mail program would make links of."""
    return [url.rstrip(".,;:!?)'") for url in URL.findall(text)]


def host(url: str) -> str:
    """The host that a browser would go to."""
    url = re.sub(r"(?i)^(https?:)/*", r"\1//", re.sub(r"[\t\r\n]", "", url).replace("\\", "/"))
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""
