"""Reading and changing the suppression list. Its rules are in core/suppression_changes.py."""

import re
from collections.abc import Sequence

from sendlatch._wire.suppressions import MAX_AT_ONCE
from sendlatch.errors import Forbidden, Invalid, LimitExceeded, NotConfigured
from sendlatch.v1 import suppression_pb2 as pb
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.principal import READERS, Principal, Role
from sendlatch_sidecar.core.suppression import PREFIX, entry_name, names_covering
from sendlatch_sidecar.core.suppression_changes import MAX_NOTE_BYTES
from sendlatch_sidecar.gate.calls import Call
from sendlatch_sidecar.gate.reach import tenant_for
from sendlatch_sidecar.runtime.plans import Plan, commit, work
from sendlatch_sidecar.screening import validation
from sendlatch_sidecar.screening.listing import entry_of
from sendlatch_sidecar.store.interface import Store, entries_between

_DIGEST = re.compile(r"[0-9a-f]{32}(?:\+[0-9a-f]{16})?")
_PAGE, _MAX_PAGE = 1000, 5000


class Suppressing:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, call: Call, message: pb.AddSuppressionsRequest) -> Plan[pb.AddSuppressionsResponse]:
        who, tenant = call.principal, _tenant(call.principal, message.tenant, Role.AGENT, Role.REVIEWER)
        validation.one_line("note", message.note, MAX_NOTE_BYTES)
        listed = yield from work(_by_name, message.addresses)
        added = yield from commit(c.Suppress(who, tenant, "", listed, message.note, trace=call.trace))
        return pb.AddSuppressionsResponse(added=added)

    def remove(self, call: Call, message: pb.RemoveSuppressionsRequest) -> Plan[pb.RemoveSuppressionsResponse]:
        who, tenant = call.principal, _tenant(call.principal, message.tenant, Role.REVIEWER)
        listed = yield from work(_by_name, message.addresses)
        removed = yield from commit(c.Unsuppress(who, tenant, "", list(listed), trace=call.trace))
        wider = yield from work(self._covering, tenant, list(listed.values()))
        return pb.RemoveSuppressionsResponse(removed=removed, still_covered_by=wider)

    def page(self, call: Call, message: pb.ListSuppressionsRequest) -> Plan[pb.ListSuppressionsResponse]:
        who, tenant = call.principal, _tenant(call.principal, message.tenant, *READERS)
        if message.address:
            found = yield from work(lambda: self._covering(tenant, [entry_of(message.address)]))
            for entry in () if who.sees_all(tenant) else found:
                entry.added_by = entry.note = entry.grant_id = ""  # They may be about another actor's mail.
            return pb.ListSuppressionsResponse(suppressions=found)
        who.require_all(tenant, "Reading the whole suppression list")
        if message.page_token and not _DIGEST.fullmatch(message.page_token):
            raise Invalid("page_token: pass the next_page_token of the page before.")
        return (yield from work(self._page, tenant, message.page_token, min(message.page_size or _PAGE, _MAX_PAGE)))

    def _covering(self, tenant: str, listed: Sequence[str]) -> list[pb.Suppression]:
        names = dict.fromkeys(name for one in listed for name in names_covering(one))
        found = self._store.entries(tenant, names) if names else {}
        return [_entry(name, found[name]) for name in names if found.get(name)]

    def _page(self, tenant: str, after: str, size: int) -> pb.ListSuppressionsResponse:
        rows = entries_between(self._store, tenant, PREFIX + after, suppression.END, size + 1)
        if rows is None:
            raise NotConfigured(
                "This store cannot list its entries, so ask about one address at a time. "
                "To list them, give its class the method `entries_between`."
            )
        return pb.ListSuppressionsResponse(
            suppressions=[_entry(name, stored) for name, stored in rows[:size]],
            next_page_token=rows[size - 1][0].removeprefix(PREFIX) if len(rows) > size else "",
        )


def _tenant(who: Principal, named: str, *roles: Role) -> str:
    who.require(*roles)
    tenant = tenant_for(who, named)
    if not who.actors_in(tenant, *roles):
        raise Forbidden(f"This needs the role {' or '.join(roles)} in tenant {tenant}.")
    return tenant


def _by_name(typed: Sequence[str]) -> dict[str, str]:
    if not typed:
        raise Invalid("addresses: give at least one address or domain.")
    if len(typed) > MAX_AT_ONCE:
        raise LimitExceeded(f"addresses: a call may have {MAX_AT_ONCE}.")
    return {entry_name(listed): listed for listed in map(entry_of, typed)}


def _entry(name: str, stored: bytes) -> pb.Suppression:
    entry = pb.Suppression.FromString(stored)
    entry.digest = name.removeprefix(PREFIX)
    return entry
