"""Lets signing go on after a restore, by telling the checkpoints that it has lost from those of a rewritten chain."""

from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path

import orjson

from sendlatch_sidecar.audit.checkpoints import Signed, read_signed
from sendlatch_sidecar.audit.lineage import Lineage, holds, line_at, store_id
from sendlatch_sidecar.store.interface import Head, Store


def lost_in_a_restore(store: Store, tenant: str, path: Path, anchors: Collection[Head]) -> set[Head]:
    """Gives the anchors that need no longer bind: none, unless a recovery accounts for every checkpoint that is gone.

    A restored copy stops short of the first checkpoint that it has lost, so its `restored` event comes no later
    than that. If another event stands where a signed one did, the chain may have been rewritten.
    """
    lineage = Lineage.read(store, tenant)
    gone = {head for head in anchors if lineage.recoveries and not holds(store, tenant, head)}
    if not gone:
        return set()
    recoveries = [
        recovered
        for recovered in lineage.recoveries
        if orjson.loads(line_at(store, tenant, recovered.seq) or b"{}").get("kind") == "restored"
    ]
    branches: dict[tuple[str, int], list[Signed]] = defaultdict(list)
    for one in read_signed(path):
        if one.tenant == tenant:
            branches[one.store, one.branch].append(one)
    own, now, unexplained = store_id(store), store.now(), set(gone)
    for (signed_for, _), signed in branches.items():
        signed.sort(key=lambda one: one.head, reverse=True)
        binds = any(one.head in gone for one in signed)
        if not binds and signed_for not in (own, ""):
            continue
        lost = list(takewhile(lambda one: not holds(store, tenant, one.head), signed))
        if lost and not any(
            recovered.seq <= lost[-1].head.seq and (not binds or recovered.follows(lost[0].head, lost[0].time, now))
            for recovered in recoveries
        ):
            return set()
        unexplained -= {one.head for one in lost}
    return set() if unexplained else gone
