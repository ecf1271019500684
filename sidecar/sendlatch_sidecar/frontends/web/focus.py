"""The tenant and actors that a list's address limits it to, as a notification's link does."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from sendlatch.errors import Forbidden, Invalid, quoted
from sendlatch_sidecar.frontends.web.exchange import Exchange
from sendlatch_sidecar.gate import MAX_FOCUSED_ACTORS, Credential, Focused
from sendlatch_sidecar.screening.validation import NAME


class Focus(NamedTuple):
    tenant: str
    actors: tuple[str, ...]

    @property
    def query(self) -> str:
        """To add to the address of another list, so that it is limited in the same way."""
        pairs = [("tenant", self.tenant), *(("actor", actor) for actor in self.actors)]
        return "".join(f"&{urlencode([pair])}" for pair in pairs if pair[1])


def focus_of(exchange: Exchange) -> tuple[Focus, Credential]:
    """With a credential that reaches no further."""
    who, named = exchange.reviewer, exchange.request.query_params.getlist("actor")
    focus = Focus(exchange.query("tenant"), tuple(dict.fromkeys(filter(None, named))))
    if not focus.query:
        return focus, exchange.credential
    if len(focus.actors) > MAX_FOCUSED_ACTORS:
        raise Invalid(f"A list may be limited to {MAX_FOCUSED_ACTORS} actors at most.")
    for actor in focus.actors:
        if not re.fullmatch(NAME, actor):
            raise Invalid(f"{quoted(actor)} is not an actor's name. Give each in full, without wildcards.")
    focused = Focused(exchange.credential, *focus)
    if not focused.narrow(who).tenants:
        parts = [f"actor {quoted(actor)}" for actor in focus.actors[:1]]
        parts += [f"tenant {quoted(focus.tenant)}"] if focus.tenant else []
        raise Forbidden(f"This link is to the email of {' in '.join(parts)}, which {who.name} cannot see.")
    return focus, focused
