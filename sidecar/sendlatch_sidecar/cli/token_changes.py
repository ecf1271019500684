"""What `token add` does to a principal that exists. An option that is left out changes nothing."""

from collections.abc import Sequence

from sendlatch.errors import Invalid
from sendlatch_sidecar.config.entries import Entry
from sendlatch_sidecar.config.schema import PrincipalConfig
from sendlatch_sidecar.core.principal import EVERY_ACTOR, READERS, Right, Role, joined


def change(entry: Entry, roles: Sequence[str], tenants: Sequence[str], actors: Sequence[str]) -> None:
    was = entry.was
    if roles and set(roles) <= set(Role) and was.tokens and _is_person(roles) != _is_person(was.roles):
        raise Invalid(
            f"{was.name} exists with other roles ({', '.join(was.roles)}), and a token cannot pass between a program "
            f"and a person. Choose another name, or first run `sendlatch token remove {was.name}`."
        )
    for key, asked in (("roles", roles), ("tenants", tenants), ("actors", actors)):
        if asked and set(asked) != set(getattr(was, key)):
            entry.set(key, asked)
    if set(roles) == {Role.AGENT} and not actors:
        entry.clear("actors")


def check_namesakes(namesakes: Sequence[PrincipalConfig], roles: Sequence[str], actors: Sequence[str]) -> None:
    """For a new entry. Someone who is limited in one tenant is not given the whole of another unasked."""
    for other in namesakes if _is_person(roles) and not actors else ():
        if _is_person(other.roles) and other.principal().limits():
            raise Invalid(
                f"{other.name} is limited to {', '.join(other.actors)} in {', '.join(other.tenants)}. "
                "Give --actor for the new tenant too; '*' is every actor."
            )


def in_words(was: PrincipalConfig, now: PrincipalConfig) -> str | None:
    """None if its rights are the same."""
    before, after = _rights(was), _rights(now)
    if before == after:
        return None
    lines = [f"Changed {now.name}.", f"  Before: {before}", f"  Now:    {after}"]
    if count := len(was.tokens):
        tokens = "Its earlier token has" if count == 1 else f"Its {count} earlier tokens have"
        lines.append(f"{tokens} these rights too{', as do its sign-ins' if _is_person(was.roles) else ''}.")
    if Role.REVIEWER in was.roles and not _decides_all_it_did(was, now):
        lines.append("Its approvals stop counting for any unsent email that it may no longer decide.")
    return "\n".join(lines)


def _is_person(roles: Sequence[str]) -> bool:
    return not set(roles).isdisjoint(READERS)


def _decides_all_it_did(was: PrincipalConfig, now: PrincipalConfig) -> bool:
    kept = (now.principal().actors_in(tenant, Role.REVIEWER) for tenant in was.tenants)
    return all(actors == EVERY_ACTOR or set(was.actors or EVERY_ACTOR) <= set(actors) for actors in kept)


def _rights(entry: PrincipalConfig) -> str:
    return f"{' and '.join(map(_right, entry.principal().rights))}, in {', '.join(sorted(set(entry.tenants)))}"


def _right(right: Right) -> str:
    if right.role is Role.AGENT:
        return right.role
    actors = joined([right.actors])
    return f"{right.role} for {'every actor' if actors == EVERY_ACTOR else ', '.join(actors)}"
