"""Lets signing go on after a restore, by moving the checkpoints that it has lost to a file of their own."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import orjson

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.audit.checkpoints import Signed, read_signed
from sendlatch_sidecar.audit.lineage import Lineage, holds, line_at
from sendlatch_sidecar.config.files import write_whole
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.store.interface import Head, Store


def set_aside(store: Store, tenant: str, path: Path, anchors: Sequence[Head]) -> list[Head]:
    """Gives the heads that need no longer bind: none, unless a recovery accounts for every one that is gone.

    A restored copy stops short of the first checkpoint that it has lost, so its `restored` event comes no later
    than that. If another event stands where a signed one did, the chain may have been rewritten.
    """
    lineage = Lineage.read(store, tenant)
    gone = {head for head in anchors if lineage.recoveries and not holds(store, tenant, head)}
    if not gone:
        return []
    aside = path.with_name(f"{path.name}.lost")
    # Another sidecar that shares the file may have moved them already.
    signed, moved = list(read_signed(path)), list(read_signed(aside))
    furthest_first = sorted((one for one in signed if one.tenant == tenant), key=lambda one: one.head, reverse=True)
    lost = list(takewhile(lambda one: not holds(store, tenant, one.head), furthest_first))
    known = {*lost, *(one for one in moved if one.head in gone)}
    if not gone <= {one.head for one in known} or not _is_explained(store, tenant, lineage, known):
        return []
    if lost:
        try:
            _write(aside, [*moved, *reversed(lost)])
            _write(path, [one for one in signed if one not in known])
        except OSError as error:
            raise NotConfigured(f"Cannot move lost checkpoints to {aside}: {error.strerror}.") from error
        log.warning("lost checkpoints set aside", tenant=tenant, count=len(lost), file=str(aside))
    return [one.head for one in known]


def _is_explained(store: Store, tenant: str, lineage: Lineage, lost: set[Signed]) -> bool:
    first, last, now = min(one.head for one in lost), max(lost, key=lambda one: one.head), store.now()
    return any(
        recovered.seq <= first.seq
        and recovered.follows(last.head, last.time, now)
        and orjson.loads(line_at(store, tenant, recovered.seq) or b"{}").get("kind") == "restored"
        for recovered in lineage.recoveries
    )


def _write(path: Path, checkpoints: Sequence[Signed]) -> None:
    write_whole(path, "".join(f"{one.token}\n" for one in dict.fromkeys(checkpoints)), 0o644)
