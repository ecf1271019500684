"""Turns what a caller names into what the store is asked, without leaving the caller's reach."""

import re

from sendlatch.errors import Forbidden, Invalid, quoted
from sendlatch.v1.gate_pb2 import Filter
from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.principal import EVERY_ACTOR, Principal, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.screening import validation
from sendlatch_sidecar.store.interface import Query

_GRANT_ID = re.compile(r"g[0-9a-f]{45}")
_SHORT_ID = re.compile(r"[g0-9a-f][0-9a-f]{5,45}")


def is_grant_id(text: str) -> bool:
    """Text that is no grant's id never reaches the store."""
    return _GRANT_ID.fullmatch(text) is not None


def is_short_id(text: str) -> bool:
    return _SHORT_ID.fullmatch(text) is not None


def check_page_token(token: str) -> None:
    if token and not is_grant_id(token):
        raise Invalid("page_token: pass the next_page_token of the page before.")


def tenant_for(who: Principal, named: str) -> str:
    tenant = named or who.only_tenant
    if not tenant:
        raise Invalid(f"tenant: this token has several ({', '.join(who.tenants)}), so name one.")
    if tenant not in who.tenants:
        raise Forbidden(f"tenant: this token is not for {quoted(tenant)}.")
    return tenant


def queries(who: Principal, wanted: Filter, only_live: bool = False) -> list[Query]:
    """A query for each of the caller's tenants that the filter covers."""
    validation.one_line("actor", wanted.actor, 256)
    validation.one_line("task", wanted.task, 256)
    among = set(wanted.states)
    if not among <= {*states.LIVE, *states.ENDED}:
        raise Invalid("states: holds a value that is not a state.")
    if only_live:
        among = among.intersection(states.LIVE) if among else set(states.LIVE)
        if not among:
            return []
    tenants = [tenant_for(who, wanted.tenant)] if wanted.tenant else who.tenants
    actor = wanted.actor or (who.name if who.roles == {Role.AGENT} else "")
    return [Query(tenant, _narrowed(who, tenant), actor, wanted.task, states=sorted(among)) for tenant in tenants]


def _narrowed(who: Principal, tenant: str) -> tuple[str, ...]:
    """For one of the caller's tenants. A store takes no patterns to mean every actor."""
    actors = who.actors_in(tenant)
    return () if actors == EVERY_ACTOR else actors


def as_revoker(who: Principal, wanted: Filter) -> Principal:
    """The caller, with only the rights that can revoke. A reviewer who names what they cannot stop is refused,
    since "revoked 0" would read as "nothing was waiting"."""
    revoker = who.only_as(Role.AGENT, Role.REVIEWER)
    if Role.REVIEWER in who.roles:
        tenants = [tenant_for(who, wanted.tenant)] if wanted.tenant else revoker.tenants
        if wanted.actor and not any(who.may_decide(tenant, wanted.actor) for tenant in tenants):
            who.require_decider(tenants[0], wanted.actor)
        if tenants[0] not in revoker.tenants:
            raise Forbidden(f"{who.label} is a viewer in tenant {tenants[0]}, and can revoke nothing there.")
    return revoker


def matches(wanted: Filter, record: Record) -> bool:
    return (
        wanted.actor in ("", record.actor)
        and wanted.task in ("", record.task)
        and (not wanted.states or record.state in wanted.states)
    )
