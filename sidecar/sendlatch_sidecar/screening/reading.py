"""The one reading of an email: all that a recipient can get from it.

Flags, policy, search, the page and the terminal take an email's words and links from here, and from nowhere else.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property

from sendlatch._message import addresses, headers, html
from sendlatch._message.html import MAX_CHARACTERS, Link, Page
from sendlatch.errors import NotConfigured
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.screening import parts, urls
from sendlatch_sidecar.screening.characters import folded
from sendlatch_sidecar.screening.parts.content import Content, File

_BRACKETED = re.compile("<([^<>]*)>")
# Mail programs make buttons of these (RFC 2369).
_LIST_COMMANDS = {f"list-{name}" for name in ("unsubscribe", "subscribe", "help", "post", "owner", "archive")}


@dataclass
class Reading:
    """`subject`, `text`, `page` and `whole` are of this email alone. `links` and `words` take in its parts too."""

    subject: str
    text: str
    page: Page
    #: False if some of the bodies was not read.
    whole: bool
    #: What a mail program shows of the attachments, at any depth, in order. Their own readings have no parts.
    parts: list["Part"] = field(default_factory=list)
    #: Links that are in neither body: a header's, an event's or a drawing's.
    further_links: list[Link] = field(default_factory=list)
    #: Its people's display names, the names of its files, and its headers of free text.
    names: str = ""
    #: Its own attachments.
    files: list[File] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        """Whether `words` and `targets` hold all that a mail program shows."""
        shown = [part for part in self.parts if not part.content.download]
        return self.whole and all(part.reading.whole and not part.content.unread for part in shown)

    @cached_property
    def links(self) -> list[Link]:
        """Every link, once."""
        readings = [self, *(part.reading for part in self.parts)]
        return list(dict.fromkeys(link for one in readings for link in one._own_links))

    @property
    def targets(self) -> list[str]:
        """For rules: where each link leads, once."""
        return list(dict.fromkeys(link.target for one in self.with_parts() for link in one._own_links))

    @cached_property
    def hosts(self) -> list[str]:
        """Every host that a link opens or that the words name, once."""
        targets = [link.target for link in self.links]
        names = [*map(urls.host, targets), *(box for target in targets for box in urls.mailboxes(target))]
        names += (mention.name for one in self.with_parts() for mention in one._mentions)
        return list(dict.fromkeys(name.rpartition("@")[2] for name in names if name))

    def with_parts(self) -> list["Reading"]:
        """Leaves out a text file that is only a download: it need not read as a letter does, or be short."""
        return [self, *(part.reading for part in self.parts if not part.content.download)]

    @cached_property
    def words(self) -> str:
        """For rules: all the words, hidden ones too, in the one form that `folded` gives."""
        texts = []
        for one in self.with_parts():
            # `shown` has each word of a label or a conditional line, but not always in their order.
            texts += [one._written, one.page.conditional, one.page.labels, one.names, one.page.run_together]
        return folded(" ".join(texts))

    @property
    def searchable(self) -> str:
        """`words`, then where its links lead."""
        targets = [link.target for one in self.with_parts() for link in (*one.page.links, *one.further_links)]
        return f"{self.words} {folded(' '.join(dict.fromkeys(targets)))}" if targets else self.words

    @property
    def _written(self) -> str:
        return " ".join([self.subject, self.text, self.page.preview_line, self.page.shown, self.page.hidden])

    @cached_property
    def _mentions(self) -> list[urls.Mention]:
        return list(urls.mentions(self._written))

    @cached_property
    def _own_links(self) -> list[Link]:
        marked = [*self.page.links, *self.further_links]
        written = urls.written_in(self._written)
        targets = {link.target for link in marked}
        if bare := [mention.bare for mention in self._mentions if mention.bare]:
            known = {url.partition("://")[2].removesuffix("/") for url in (*written, *targets)}
            written += (url for url in bare if url not in known)
        return [*marked, *(Link("", url) for url in dict.fromkeys(written) if url not in targets)]


@dataclass
class Part:
    """An attached email, an event of an invitation, or a file that a mail program shows beside the body."""

    content: Content
    #: Its `subject` holds the part's fields and the names of its files too.
    reading: Reading


def read(action: EmailAction) -> Reading:
    reading = _bodies(action.subject, action.text, action.html)
    if action.attachments:
        reading.files, contents = parts.read(action.attachments)
        reading.parts = [*map(_part, contents)]
    people = addresses.everyone(action)
    names = [*(box.name for box in people), *(file.filename for file in action.attachments)]
    for header in action.headers:
        name = header.name.lower()
        if headers.is_free_text(name):
            names.append(header.value)
        if name in _LIST_COMMANDS:
            reading.further_links += _list_links(header.value)
        elif headers.is_free_text(name):
            reading.further_links += (Link("", url) for url in urls.written_in(header.value))
    reading.names = " ".join(names)
    return reading


def _list_links(header: str) -> list[Link]:
    """Programs ignore spaces between the brackets, and some do without the brackets."""
    targets = ["".join(target.split()) for target in _BRACKETED.findall(header)]
    return [Link("", target) for target in (*targets, *urls.written_in(_BRACKETED.sub(" ", header))) if target]


def _bodies(subject: str, text: str, source: str) -> Reading:
    try:
        page = html.read(source)
    except NotConfigured:
        raise
    except Exception:  # A stored grant may hold any HTML, and must still be shown.
        page = Page(whole=False)
    return Reading(subject, text[:MAX_CHARACTERS], page, page.whole and len(text) <= MAX_CHARACTERS)


def _part(content: Content) -> Part:
    # The brackets around an address or a link are not markup.
    values = "\n".join(value for _, value in content.fields).replace("<", " ").replace(">", " ")
    heading = "\n".join([content.subject, values, *(file.start.filename for file in content.files)])
    reading = _bodies(heading, content.text, content.html)
    reading.further_links = content.links
    return Part(content, reading)
