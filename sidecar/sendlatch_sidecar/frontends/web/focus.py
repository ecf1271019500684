"""The tenant and actors that a list's address limits it to, as a notification's link does.

Pages that are opened from such a list carry its limits in their own addresses, as `within`, so each tab keeps its own.
"""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.datastructures import URL, QueryParams

from sendlatch.errors import Forbidden, Invalid, quoted
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.gate import MAX_FOCUSED_ACTORS, Credential, Focused
from sendlatch_sidecar.screening.validation import NAME

_INBOX = "/"


class Focus(NamedTuple):
    tenant: str = ""
    actors: tuple[str, ...] = ()

    @property
    def query(self) -> str:
        pairs = [("tenant", self.tenant), *(("actor", actor) for actor in self.actors)]
        return urlencode([pair for pair in pairs if pair[1]])

    def address(self, path: str, **query: object) -> str:
        """Of a page that keeps this focus. Empty values are left out."""
        given = urlencode({name: value for name, value in query.items() if value})
        kept = self.query and (self.query if path == _INBOX else urlencode({"within": self.query}))
        return f"{path}?{'&'.join(filter(None, [given, kept]))}" if given or kept else path

    def narrowed(self, credential: Credential) -> Credential:
        return Focused(credential, *self) if self.query else credential


def focus_of(url: URL, who: Principal, credential: Credential) -> Focus:
    given = QueryParams(url.query)
    if url.path != _INBOX:
        given = QueryParams(given.get("within", ""))
    focus = Focus(given.get("tenant", ""), tuple(dict.fromkeys(filter(None, given.getlist("actor")))))
    if len(focus.actors) > MAX_FOCUSED_ACTORS:
        raise Invalid(f"A list may be limited to {MAX_FOCUSED_ACTORS} actors at most.")
    for actor in focus.actors:
        if not re.fullmatch(NAME, actor):
            raise Invalid(f"{quoted(actor)} is not an actor's name. Give each in full, without wildcards.")
    if focus.query and not Focused(credential, *focus).narrow(who).tenants:
        parts = [f"actor {quoted(actor)}" for actor in focus.actors[:1]]
        parts += [f"tenant {quoted(focus.tenant)}"] if focus.tenant else []
        raise Forbidden(f"This link is to the email of {' in '.join(parts)}, which {who.name} cannot see.")
    return focus
