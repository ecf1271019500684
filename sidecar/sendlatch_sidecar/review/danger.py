"""Which drafts are approved only by a deliberate second step, wherever a person reviews them."""

from sendlatch.v1.grant_pb2 import LEVEL_DANGER, Grant

#: The one flag that no second step gets past.
SUPPRESSED = "suppressed"
POSSIBLY_SENT = "It may have been sent already."


def is_suppressed(grant: Grant) -> bool:
    return any(flag.kind == SUPPRESSED for flag in grant.flags)


def dangers(grant: Grant) -> list[str]:
    """What the second step must put before the reviewer. A draft with none needs no second step."""
    found = [flag.detail or flag.kind for flag in grant.flags if flag.level >= LEVEL_DANGER]
    return [POSSIBLY_SENT, *found] if grant.possibly_sent else found
