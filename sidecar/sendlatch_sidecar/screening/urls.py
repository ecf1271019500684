"""URLs as a browser reads them, and the hosts that a person reads in a text."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from sendlatch._message.html import Link
from sendlatch._message.html.attributes import address
from sendlatch._message.patterns import deferred
from sendlatch_sidecar.screening import domains
from sendlatch_sidecar.screening.characters import normalised, unusual, without_invisible

URL = re.compile(r"""[hHwW](?i:(?<=h)ttps?://|(?<=w)ww\.)[^\s<>"]+""")

_AFTER_URL = ".,;:!?)]*'`"
# Where the words of a Markdown link, which may be an address themselves, give way to its target.
_BEFORE_TARGET = re.compile(r"\]\((?=https?://)")
_SCHEME = r"[a-z][a-z\d+.-]{0,30}:"
_WEB = "(?:https?|ftp|wss?):"
# A scheme that hands a web address to a program, as microsoft-edge: and ms-word: do.
_HANDOVER = rf"(?!{_WEB}|mailto:){_SCHEME}(?://|\?url=|of[ev]\|u\|)?(?=https?:)"
_AUTHORITY = deferred(rf"(?i)(?:(?:{_HANDOVER})?{_WEB}[/\\]*|(?:{_SCHEME})?[/\\]{{2,}}|(?=www\.))([^/\\?#]*)")
# An email has no address of its own to be relative to, so mail programs put http:// before this.
_NO_SCHEME = re.compile(r"([^/\\?#:]++)(?::\d*+)?(?![^/\\?#])")
_ANY_SCHEME = deferred(r"(?i)(?!(?:localhost|[\w-]++\.[\w.-]++):\d++(?![^/?#]))([a-z][a-z\d+.-]*+):|\\[/\\]|/\\")
_SCRIPT = re.compile("(?i)(?:javascript|vbscript|data):")
# Too long for a label, so they lead a port or a number, and add nothing to it.
_ZEROS = re.compile("0{64,}")
# No longer name can be looked up, and Punycode takes quadratic time.
_MAX_HOST = 300
_NAME = deferred(
    r"""(?ix) (?P<url> (?:https?://|(?<![\w.@-])www\.) [^\s<>"'()\[\],;*|\u3001\u300c-\u3011]++ )
    | (?<![\w-]) (?P<local> \w[\w.+'-]{0,63}+ @ )? (?P<host> [\w-]++ (?:\.[\w-]++)++ ) (?P<rest> /\S*+ | \(\) )?
    """
)
_INNER_DOT = re.compile(r"\.\S")
_WIDE_DOT = re.compile(r"(?a)(?<=\w)\u3002(?=\w)")
# Chinese and Japanese put no space between a Latin name and the words around it.
_BESIDE_LATIN = deferred(r"(?<=[a-z])(?=[\u3002-\u9fff\uac00-\ud7af])|(?<=[\u3040-\u9fff])(?=[a-z]{2})")
# Top-level domains that end the names of files more often than those of sites, and others that often do.
_FILE = deferred(
    r"(?i).*\.(?:md|py|zip|mov|ps|tf|mk|pm|java|cab|pub|map)|.*_.*|(?:asp|ado|vb)\.net"
    r"|(?:main|lib|mod|index|install|setup|build|run|start|test|script|deploy|backup|utils?|logo|makefile|configure)"
    r"\.(?:sh|rs|pl|cc|so|ai|ml|am|ac|in)|lib\w+\.so"
    # In code, these name an object.
    r"|(?:user|self|this|cls|obj|item|config|args|props|ctx|req|res|request|response|event|os|sys)"
    r"\.(?:name|id|email|data|date|type|style|map|info|host|group|search|run|save|next|show)"
)
_FILE_OR_SITE = (".sh", ".rs", ".pl", ".cc", ".so", ".ai", ".ml", ".app")


class Mention(NamedTuple):
    #: A host or an email address.
    name: str
    #: As it is written, if it is a site with no scheme, such as bit.ly/x. Mail programs make links of these too.
    bare: str = ""


def written_in(text: str) -> list[str]:
    """The URLs that start with a scheme or with www."""
    if "://" not in text and "www." not in text.lower():
        return []
    found = URL.findall(_BEFORE_TARGET.sub(" ", text))
    # A path may end in Markdown's closing marks, and a host may not.
    return [url.rstrip(_AFTER_URL if url.count("/") > 2 else _AFTER_URL + "_~") for url in found]


def scripts(links: Iterable[Link]) -> list[str]:
    """The targets that run something, or that hold a document of their own."""
    return [link.target for link in links if _SCRIPT.match(address(link.target))]


def scheme(url: str) -> str:
    """In lower case. A Windows network path is a file, and a host with a port has none."""
    found = _ANY_SCHEME.match(address(url))
    return (found[1] or "file").lower() if found else ""


def host(url: str) -> str:
    """The host that a browser would go to, in A-labels, or that a mailto: link writes to. Empty if there is none."""
    if found := _authority(url):
        name = found[1].rpartition("@")[2]
        if len(name) > _MAX_HOST:
            name = _ZEROS.sub("00", normalised("NFKC", without_invisible(unquote(name))))
        return _parsed(name) if len(name) <= _MAX_HOST else ""
    return next((box.rpartition("@")[2] for box in mailboxes(url)), "")


def user(url: str) -> str:
    """What stands before the @ of a URL's host. A browser ignores it, and a person takes it for the host."""
    found = _authority(url)
    return unquote(found[1].rpartition("@")[0]) if found else ""


def path(url: str) -> str:
    found = _authority(url)
    return unquote(re.split("[?#]", found.string[found.end() :], maxsplit=1)[0]).rstrip("/") if found else ""


def mailboxes(url: str) -> list[str]:
    """Everyone that a mailto: link writes to, copies included."""
    scheme, _, rest = address(url).partition(":")
    if scheme.lower() != "mailto":
        return []
    to, _, query = rest.partition("?")
    fields = (unquote(field).partition("=") for field in query.split("&"))
    lists = [unquote(to), *(value for name, _, value in fields if name.lower() in ("to", "cc", "bcc"))]
    found = (word.rpartition("@") for word in re.split(r"[\s,;<>]+", " ".join(lists)) if "@" in word)
    return [f"{local.lower()}@{host('//' + domain)}" for local, _, domain in found]


def named_in(text: str, target: str = "") -> Iterator[str]:
    """The hosts and email addresses that a person reads in a text. `target` is where it leads, if it is a link's."""
    return (mention.name for mention in mentions(text, target))


def mentions(text: str, target: str = "") -> Iterator[Mention]:
    if not text.isascii():
        text = normalised("NFKC", without_invisible(text))
        if max(unusual(text), default="") >= "\u3002":
            text = _BESIDE_LATIN.sub(" ", _WIDE_DOT.sub(".", text))
    if not _INNER_DOT.search(text):
        return
    words = text.split()
    file = path(target).rpartition("/")[2] if target else ""
    for word in dict.fromkeys([word for word in words if "." in word and "." in word.rstrip(".")]):
        for found in _NAME.finditer(word):
            if found["url"]:
                if name := host(found["url"].rstrip(".:!?`_~")):
                    yield Mention(name)
            elif _is_site(found, file, alone=len(words) == 1) and (name := host("//" + found["host"])):
                local = found["local"]
                yield Mention(local.lower() + name) if local else Mention(name, found[0].rstrip(_AFTER_URL + '>"'))


def _is_site(found: re.Match[str], file: str, alone: bool) -> bool:
    """Tells a name without a scheme from a file, a call, a number, and two sentences with no space between."""
    name, ending = found["host"], found["host"].rpartition(".")[2]
    if len(ending) < 2 or ending[0].isdigit() or found["rest"] == "()":
        return False
    if found["local"]:
        return True
    if not domains.is_top_level(ending):
        return False
    if found["rest"] or re.search(r"(?i)\.(?:com?|org|net|gov|edu)(?:\.\w\w)?$", name[-8:]):
        return not name.lower().endswith(".net") or not _FILE.fullmatch(name)
    if _FILE.fullmatch(name) or (name.endswith(_FILE_OR_SITE) and (name == file or "/" in found.string[:256])):
        return False
    return alone or not ending.istitle()


def _authority(url: str) -> re.Match[str] | None:
    url = address(url)
    if found := _AUTHORITY.match(url):
        return found
    if found := _NO_SCHEME.match(url):
        name, _, ending = unquote(found[1]).replace("\u3002", ".").rstrip(".").rpartition(".")
        if name and len(ending) < 64 and (ending.isdigit() or domains.is_top_level(ending)):
            return found
    return None


@lru_cache(4096)
def _parsed(authority: str) -> str:
    import ada_url  # Mail that names no host never needs it.

    try:
        return ada_url.parse_url(f"https://{authority}/", attributes=("hostname",))["hostname"].rstrip(".")
    except ValueError:
        return ""
