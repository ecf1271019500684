"""Short forms of a grant's id. Ids start with the time, so it is their ends that differ."""

from sendlatch import Client
from sendlatch.errors import Invalid, NotFound, quoted

_WHOLE = 46
_SHORT = 8
_MAX_CANDIDATES = 10


def short_id(grant_id: str) -> str:
    return grant_id[-_SHORT:]


def whole_id(client: Client, typed: str) -> str:
    """Of the one grant within the token's reach whose id starts or ends with what was typed."""
    typed = typed.strip().lower()
    if len(typed) >= _WHOLE:
        return typed
    try:
        found = client.list(short_id=typed, limit=_MAX_CANDIDATES + 1) if typed else []
    except Invalid:
        raise NotFound(
            f"There is no grant {quoted(typed)}. Give an id, or 6 or more characters of either end."
        ) from None
    # A sidecar that does not know `short_id` lists the newest, and a command must not act on that one.
    found = [grant for grant in found if grant.id.startswith(typed) or grant.id.endswith(typed)]
    if not found:
        raise NotFound(f"There is no grant {quoted(typed)} that this token may see.")
    if len(found) > 1:
        rows = [f"  {one.id}  {one.state.name}  {quoted(one.summary.subject)}" for one in found[:_MAX_CANDIDATES]]
        more = ["  and more"] if len(found) > _MAX_CANDIDATES else []
        raise Invalid("\n".join([f"{quoted(typed)} fits several grants. Give one of these:", *rows, *more]))
    return found[0].id
