"""The one reading of an email: all that a recipient can get from it.

Flags, policy, search, the page and the terminal take an email's words and links from here, and from nowhere else.
"""

from dataclasses import dataclass, field
from functools import cached_property

from sendlatch._message import html
from sendlatch._message.html import MAX_CHARACTERS, Link, Page
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.screening import urls
from sendlatch_sidecar.screening.characters import folded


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

    @cached_property
    def links(self) -> list[Link]:
        """Every link, once."""
        targets = {link.target for link in self.page.links}
        written = (Link("", url) for url in urls.written_in(self.text) if url not in targets)
        attached = (link for part in self.parts for link in part.reading.links)
        return list(dict.fromkeys([*self.page.links, *written, *attached]))

    @cached_property
    def hosts(self) -> list[str]:
        """Every host that a link opens or that the words name, once."""
        targets = [link.target for link in self.links]
        names = [*map(urls.host, targets), *(box for target in targets for box in urls.mailboxes(target))]
        for one in self.with_parts():
            names += urls.named_in(f"{one.subject} {one.text} {one.page.preview_line} {one.page.shown}")
        return list(dict.fromkeys(name.rpartition("@")[2] for name in names if name))

    def with_parts(self) -> list["Reading"]:
        return [self, *(part.reading for part in self.parts)]

    @cached_property
    def words(self) -> str:
        """For rules and searches: all the words, hidden ones too, in the one form that `folded` gives."""
        attached = (part.reading.words for part in self.parts)
        return folded(
            " ".join([self.subject, self.text, self.page.preview_line, self.page.shown, self.page.hidden, *attached])
        )


@dataclass
class Part:
    """An attached email, an event of an invitation, or a file that a mail program shows beside the body."""

    title: str
    reading: Reading


def read(action: EmailAction) -> Reading:
    text, page = action.text, html.read(action.html)
    return Reading(action.subject, text[:MAX_CHARACTERS], page, page.whole and len(text) <= MAX_CHARACTERS)
