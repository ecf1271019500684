"""Screens one email: validates, encodes and flags it."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sendlatch import canonical
from sendlatch.errors import LimitExceeded
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.screening import flags, history, validation
from sendlatch_sidecar.screening.flags import lookalikes
from sendlatch_sidecar.screening.flags.people import outsiders
from sendlatch_sidecar.screening.reading import Reading, read


class Screened(NamedTuple):
    #: The canonical encoding, in parts.
    chunks: list[bytes]
    size: int
    reading: Reading
    flags: list[Flag]
    #: What it will add to the tenant's history once it has been sent.
    marks: list[str]
    #: The same for emails that a recipient would call the same.
    digest_as_seen: str


def screen(
    action: EmailAction,
    limits: Limits,
    own_domains: Sequence[str],
    look_up: Callable[[list[str]], Iterable[str]],
    allow_headers: Sequence[str] = (),
) -> Screened:
    """`look_up` gets digests of the email, its addresses and its domains, and gives those that have been mailed."""
    validation.validate(action, limits, allow_headers)
    chunks = canonical.chunks(action)
    size = sum(map(len, chunks))
    if size > limits.action_bytes:
        raise LimitExceeded(f"The email has {size} bytes, and may have {limits.action_bytes:d} (limits.action_bytes).")
    reading = read(action)
    digest = history.digest_as_seen(action, reading)
    marks = history.marks(outsiders(action, own_domains), digest)
    # Stores also hold marks of an email's exact bytes, after the tenant, task, actor and tool that come first.
    origin = EmailAction(tenant=action.tenant, task=action.task, actor=action.actor, tool=action.tool)
    exact = history.mark("email", canonical.digest(chunks[len(canonical.chunks(origin)) :]))
    named = history.domain_marks(lookalikes.foreign(action, reading, own_domains))
    found = set(look_up(list({exact, *marks, *named})))
    if exact in found:
        found.add(history.mark("email", digest))
    raised = flags.flags(action, reading, own_domains, history.History(frozenset(found)), digest)
    return Screened(chunks, size, reading, raised, marks, digest)
