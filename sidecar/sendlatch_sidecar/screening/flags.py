"""What a reviewer could miss. Flags never refuse an email, and are ranked so that ordinary mail is quiet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from sendlatch._message import addresses
from sendlatch._message.addresses import domain_of
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import LEVEL_CHECK as CHECK
from sendlatch.v1.grant_pb2 import LEVEL_DANGER as DANGER
from sendlatch.v1.grant_pb2 import LEVEL_NOTE as NOTE
from sendlatch.v1.grant_pb2 import Flag, Level
from sendlatch_sidecar.screening import domains, markup
from sendlatch_sidecar.screening.characters import DECEPTIVE, INVISIBLE, ORDINARY, code_point, has_invisible
from sendlatch_sidecar.screening.history import History
from sendlatch_sidecar.screening.markup import MAX_CHARACTERS, Link, Markup

KINDS = {"lookalike_domain", "mixed_script", "posing_name", "misleading_link", "active_content", "executable"}
KINDS |= {"inline_text", "invisible_characters", "hidden_text", "bodies_differ", "template", "sent_before"}
KINDS |= {"unchecked", "bcc", "reply_to", "external", "new_recipient", "remote_images", "dotless_domain"}

_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_URL = re.compile(r"""(?i)(?:https?://|www\.)[^\s<>"]+""")
_HOST_IN_TEXT = re.compile(
    r"(?i)(?<![\w@.-])(?:https?://([\w.-]+)|(www\.[\w.-]+|[\w.-]+\.(?:com|org|net|edu|gov|io|co|ai|app|dev"
    r"|info|biz|example|uk|de|fr|eu|ca|au|jp|cn|in|ru|br|nl|ch|us)\b)(?![\w@-]))"
)
_TEMPLATE = re.compile(
    r"\{\{[^{}\n]{0,60}\}\}|\{%[^%\n]{0,60}%\}|\$?\{[a-z_][a-z_.]{2,40}\}|%\(\w{1,40}\)s|\*\|\w{1,40}\|\*|\\n"
    r"|\[(?i:your|insert|recipient|first|last|company|customer|client|name|date)\b[\w ']{0,40}\](?!\()"
)
_EXECUTABLE = re.compile(
    r"(?i)\.(?:exe|com|scr|pif|bat|cmd|msi|msix|dll|cpl|ps1|vbs|vbe|js|jse|wsf|hta|jar|lnk|reg|sh|command"
    r"|apk|app|dmg|iso|chm|docm|xlsm|pptm|xll)[. ]*$"
)
_PROGRAM = re.compile(rb"(?s)\x7fELF|\xcf\xfa\xed\xfe|MZ.{58}..\0\0")


def outsiders(action: EmailAction, own_domains: Sequence[str]) -> list[str]:
    return [to for to in addresses.recipients(action) if not domains.within(domain_of(to), own_domains)]


def flags(action: EmailAction, own_domains: Sequence[str], history: History, message_digest: str) -> list[Flag]:
    """Most serious first."""
    whole_text = action.text
    text, page = whole_text[:MAX_CHARACTERS], markup.read(action.html)
    found = [
        *_people(action, own_domains, history),
        *_characters(action, text, page),
        *_page(text, page),
        *_flag(
            "executable",
            DANGER,
            "Can run code",
            (
                file.filename or "(no name)"
                for file in action.attachments
                if _EXECUTABLE.search(file.filename) or _PROGRAM.match(file.content)
            ),
        ),
        *_flag(
            "inline_text",
            DANGER,
            "Mail programs may show this attachment as part of the body",
            (
                file.filename or "(no name)"
                for file in action.attachments
                if file.inline and file.content_type.lower().startswith("text/")
            ),
        ),
        *_flag("template", CHECK, "Looks unfinished", _template_marks(action.subject, text, page.shown)),
    ]
    if history.has("email", message_digest):
        found.append(Flag(kind="sent_before", level=CHECK, detail="This same email has been sent before."))
    if len(whole_text) > MAX_CHARACTERS or not page.whole:
        detail = "Part of the body is too long or malformed to check. Read its source."
        found.append(Flag(kind="unchecked", level=CHECK, detail=detail))
    return sorted(found, key=lambda flag: -flag.level)


def links(text: str, page: Markup) -> list[Link]:
    """Every link of both bodies, once."""
    written = (url.rstrip(".,;:!?)'") for url in _URL.findall(text[:MAX_CHARACTERS]))
    targets = {link.target for link in page.links}
    return list(dict.fromkeys([*page.links, *(Link("", url) for url in written if url not in targets)]))


def host(url: str) -> str:
    """The host that a browser would go to."""
    url = re.sub(r"(?i)^(https?:)/*", r"\1//", re.sub(r"[\t\r\n]", "", url).replace("\\", "/"))
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def misleads(link: Link) -> bool:
    """Whether the link's words name one host and it goes to another."""
    target = domains.readable(host(link.target)).removeprefix("www.")
    named = (domains.readable((a or b).lower().rstrip(".")) for a, b in _HOST_IN_TEXT.findall(link.text[:500]))
    return bool(target) and any(not domains.within(target, [name.removeprefix("www.")]) for name in named)


def _flag(kind: str, level: Level.ValueType, label: str, items: Iterable[str]) -> Iterator[Flag]:
    if distinct := list(dict.fromkeys(items)):
        shown = ", ".join(item if len(item) <= 120 else item[:117] + "..." for item in distinct[:3])
        more = f" and {len(distinct) - 3} more" if len(distinct) > 3 else ""
        yield Flag(kind=kind, level=level, detail=f"{label}: {shown}{more}")


def _people(action: EmailAction, own: Sequence[str], history: History) -> Iterator[Flag]:
    outside = outsiders(action, own)
    everyone = [action.sender, *action.to, *action.cc, *action.bcc, *action.reply_to]
    foreign = [d for d in dict.fromkeys(domain_of(box.address) for box in everyone) if not domains.within(d, own)]
    home = [*own, domain_of(action.sender.address)]
    yield from _flag(
        "lookalike_domain", DANGER, "Looks like another domain", _lookalikes(foreign, own or home, history)
    )
    yield from _flag(
        "mixed_script",
        DANGER,
        "Mixes alphabets",
        (domains.spelled_out(domain) for domain in foreign if domains.mixes_scripts(domain)),
    )
    yield from _flag(
        "posing_name",
        DANGER,
        "A name poses as another address",
        (
            f"{box.name} is really {box.address}"
            for box in everyone
            if any(posed.lower().strip("'") != box.address.lower() for posed in _ADDRESS.findall(box.name))
        ),
    )
    yield from _flag("dotless_domain", CHECK, "Looks cut short", (to for to in outside if "." not in domain_of(to)))
    yield from _flag("external", NOTE, "Outside your domains", outside)
    yield from _flag(
        "new_recipient", NOTE, "Never mailed before", (to for to in outside if not history.has("address", to))
    )
    hidden = [box.address for box in action.bcc]
    yield from _flag("bcc", CHECK if set(hidden) & set(outside) else NOTE, "Hidden copy to", hidden)
    replies = [box.address for box in action.reply_to if box.address.lower() != action.sender.address.lower()]
    leaves = any(not domains.within(domain_of(address), home) for address in replies)
    yield from _flag("reply_to", CHECK if leaves else NOTE, "Replies go to", replies)


def _lookalikes(foreign: list[str], own: Sequence[str], history: History) -> Iterator[str]:
    for domain in foreign:
        if history.has("domain", domain):
            continue
        if original := next(
            (ours for ours in own if not domains.within(domain, [ours]) and domains.imitates(domain, ours)), None
        ):
            yield f"{domains.spelled_out(domain)} is not {domains.readable(original)}"
        elif history.has("skeleton", domains.skeleton(domain)):
            yield f"{domains.spelled_out(domain)} is not the similar domain that you have mailed"


def _characters(action: EmailAction, text: str, page: Markup) -> Iterator[Flag]:
    places = {
        "subject": action.subject,
        "names": " ".join(box.name for box in (action.sender, *action.to, *action.cc, *action.bcc, *action.reply_to)),
        "text": text,
        "HTML": page.shown + page.hidden,
        "filenames": " ".join(file.filename for file in action.attachments),
    }
    found = {
        f"{code_point(character)} in the {place}": bool(DECEPTIVE.match(character))
        for place, content in places.items()
        if has_invisible(content)
        for character in dict.fromkeys(INVISIBLE.findall(ORDINARY.sub("", content)))
    }
    level = DANGER if any(found.values()) else CHECK
    yield from _flag("invisible_characters", level, "Invisible", sorted(found, key=lambda item: not found[item]))


def _page(text: str, page: Markup) -> Iterator[Flag]:
    yield from _flag(
        "misleading_link",
        DANGER,
        "A link names one site and opens another",
        (f"{link.text[:60]} opens {host(link.target)}" for link in page.links if misleads(link)),
    )
    scripts = [link.target for link in page.links if re.match(r"(?i)(?:javascript|vbscript|data):", link.target)]
    yield from _flag("active_content", DANGER, "The HTML holds", [*(f"<{t}>" for t in sorted(page.active)), *scripts])
    if re.search(r"\w", page.hidden):
        yield from _flag("hidden_text", CHECK, "The HTML hides", [page.hidden])
    yield from _flag("remote_images", NOTE, "Loads from", (host(url) or url for url in page.remote))
    if text.strip() and page.shown:
        plain, shown = _words(text), _words(page.shown)
        odd = sorted(plain ^ shown, key=lambda word: (not word.isdigit(), word))
        # A figure that differs matters however alike the rest is. A list's own numbering does not.
        figures = [{word for word in words if word.isdigit() and len(word) > 2} for words in (plain, shown)]
        if len(odd) > 0.3 * len(plain | shown) or figures[0] != figures[1]:
            yield from _flag("bodies_differ", CHECK, "Only one of the text and the HTML has", odd)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", _URL.sub("", text).casefold()))


def _template_marks(*texts: str) -> Iterator[str]:
    for text in texts:
        if "{" in text or "[" in text or "\\" in text or "%(" in text or "*|" in text:
            yield from _TEMPLATE.findall(text)
