"""The one reading of an email: all that a recipient can get from it.

Flags, policy, search, the page and the terminal take an email's words and links from here, and from nowhere else.
"""

from dataclasses import dataclass
from functools import cached_property

from sendlatch._message import html
from sendlatch._message.html import MAX_CHARACTERS, Link, Page
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.screening import urls
from sendlatch_sidecar.screening.characters import folded


@dataclass
class Reading:
    subject: str
    text: str
    page: Page
    #: False if some of the email was not read.
    whole: bool

    @cached_property
    def links(self) -> list[Link]:
        """Every link of both bodies, once."""
        targets = {link.target for link in self.page.links}
        written = (Link("", url) for url in urls.written_in(self.text) if url not in targets)
        return list(dict.fromkeys([*self.page.links, *written]))

    @cached_property
    def words(self) -> str:
        """For rules and searches: all the words, hidden ones too, in the one form that `folded` gives."""
        return folded(" ".join([self.subject, self.text, self.page.shown, self.page.hidden]))


def read(action: EmailAction) -> Reading:
    text, page = action.text, html.read(action.html)
    return Reading(action.subject, text[:MAX_CHARACTERS], page, page.whole and len(text) <= MAX_CHARACTERS)
