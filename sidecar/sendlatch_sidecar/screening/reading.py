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
from sendlatch_sidecar.screening.parts import contents
from sendlatch_sidecar.screening.parts.content import Content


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
    #: A part's links that are in neither of its bodies.
    further_links: list[Link] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        """Whether `words` and `links` hold all that a mail program shows."""
        shown = [part for part in self.parts if not part.content.download]
        return self.whole and all(part.reading.whole and not part.content.unread for part in shown)

    @cached_property
    def links(self) -> list[Link]:
        """Every link, once."""
        targets = {link.target for link in self.page.links}
        written = (Link("", url) for url in urls.written_in(self.text) if url not in targets)
        attached = (link for part in self.parts for link in part.reading.links)
        return list(dict.fromkeys([*self.page.links, *written, *self.further_links, *attached]))

    @cached_property
    def hosts(self) -> list[str]:
        """Every host that a link opens or that the words name, once."""
        targets = [link.target for link in self.links]
        names = [*map(urls.host, targets), *(box for target in targets for box in urls.mailboxes(target))]
        for one in self.with_parts():
            names += urls.named_in(f"{one.subject} {one.text} {one.page.preview_line} {one.page.shown}")
        return list(dict.fromkeys(name.rpartition("@")[2] for name in names if name))

    def with_parts(self) -> list["Reading"]:
        """A text file that is only a download is left out, since it need not read as a letter does."""
        return [self, *(part.reading for part in self.parts if not part.content.download)]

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

    content: Content
    #: Its `subject` holds the part's fields and the names of its files too.
    reading: Reading


def read(action: EmailAction) -> Reading:
    reading = _bodies(action.subject, action.text, action.html)
    reading.parts = [_part(content) for content in contents(action.attachments)]
    return reading


def _bodies(subject: str, text: str, source: str) -> Reading:
    page = html.read(source)
    return Reading(subject, text[:MAX_CHARACTERS], page, page.whole and len(text) <= MAX_CHARACTERS)


def _part(content: Content) -> Part:
    # The brackets around an address or a link are not markup.
    values = "\n".join(value for _, value in content.fields).replace("<", " ").replace(">", " ")
    heading = "\n".join([content.subject, values, *(file.start.filename for file in content.files)])
    reading = _bodies(heading, content.text, content.html)
    named = {link.target for link in (*content.links, *reading.page.links)}
    reading.further_links = [*content.links, *(Link("", url) for url in urls.written_in(heading) if url not in named)]
    return Part(content, reading)
