"""Checks an export offline, in flat memory, with the public key alone.

An export is one tenant's events, a line each from the first, and then a signed checkpoint of the last.
"""

from codecs import BOM_UTF8
from collections.abc import Iterable
from itertools import chain as one_after_another
from typing import NamedTuple

import orjson
from joserfc.jwk import KeySet

from sendlatch.errors import Invalid
from sendlatch_sidecar.audit import chain, checkpoints, keys
from sendlatch_sidecar.audit.chain import Broken
from sendlatch_sidecar.audit.kinds import CHECKPOINT
from sendlatch_sidecar.core.plurals import plural
from sendlatch_sidecar.store.interface import Head


class Verified(NamedTuple):
    tenant: str
    events: int
    #: How many of the kept checkpoints the chain passes through.
    checkpoints: int
    #: How many were left out, because their writing was cut short.
    torn: int
    #: How many were left out, because they were signed for another store than the first of them was.
    foreign: int


def verify_export(lines: Iterable[bytes], public: KeySet, kept: Iterable[str] = ()) -> Verified:
    """Raises `Broken` at the first fault. `kept` are checkpoints that were stored out of the sidecar's reach."""
    stripped = filter(None, (line.removeprefix(BOM_UTF8).strip() for line in lines))
    first = next(stripped, b"")
    try:
        opening = orjson.loads(first)
        tenant = opening.get("tenant") or keys.verify(opening["checkpoint"], public, CHECKPOINT)["tenant"]
    except (ValueError, KeyError, AttributeError):
        raise Broken(1, "The file does not start with an event. An export is JSON lines in UTF-8.") from None

    signed, torn, foreign = _read_kept(kept, public, tenant)
    restored, passed = 0, 0
    lost: list[int] = []
    head, agreed, sealed = Head(), 0, False
    for line in one_after_another([first], stripped):
        if sealed := line.startswith(b'{"checkpoint"'):
            try:
                claims = keys.verify(orjson.loads(line)["checkpoint"], public, CHECKPOINT)
            except (ValueError, AttributeError) as error:
                raise Broken(head.seq, f"After event {head.seq}: {error}") from None
            if claims["tenant"] != tenant:
                raise Invalid(f"The export of {tenant} ends with a checkpoint of another tenant.")
            if claims["seq"] != head.seq:
                raise _cut_off(head, claims["seq"])
            if claims["hash"] != head.hash:
                raise _rewritten(agreed, head)
            agreed = head.seq
            continue
        head = chain.follow(head, line)
        if not restored and b'"restored"' in line and orjson.loads(line).get("kind") == "restored":
            restored = head.seq
        hashes = signed.get(head.seq, set())
        if hashes - {head.hash}:
            if not restored:
                raise _rewritten(agreed, head)
            lost.append(head.seq)
        if head.hash in hashes:
            agreed, passed = head.seq, passed + 1
    lost += sorted(seq for seq in signed if seq > head.seq)
    if lost and not restored:
        raise _cut_off(head, lost[-1])
    if not sealed:
        raise Broken(
            head.seq,
            f"The export does not end with a signed checkpoint: it was cut or added to after event {agreed}.",
        )
    if lost:
        # Whoever rewrites a chain can put a `restored` event in it, so that explains the loss and does not excuse it.
        raise Broken(
            restored,
            f"The store was restored, first at event {restored}, and signed events are gone: the chain does not pass "
            f"through {plural(len(lost), 'kept checkpoint')}, of events {lost[0]} to {lost[-1]}. "
            f"It is otherwise intact, and passes through {passed}. "
            "If you can account for each restore, give only the checkpoints signed since.",
        )
    return Verified(tenant, head.seq, len(signed), torn, foreign)


def _read_kept(kept: Iterable[str], public: KeySet, tenant: str) -> tuple[dict[int, set[str]], int, int]:
    """The tenant's signed hashes by event, and how many checkpoints were torn, and of another store."""
    signed: dict[int, set[str]] = {}
    torn, foreign, store = 0, 0, None
    for token in checkpoints.tokens(kept):
        if checkpoints.is_torn(token):
            torn += 1
            continue
        claims = keys.verify(token, public, CHECKPOINT)
        # Not the export's store, which whoever rewrites a chain could choose.
        store = store or claims.get("store")
        if claims["tenant"] != tenant:
            continue
        if claims.get("store") and claims["store"] != store:
            foreign += 1
        else:
            signed.setdefault(claims["seq"], set()).add(claims["hash"])
    return signed, torn, foreign


def _rewritten(agreed: int, head: Head) -> Broken:
    return Broken(
        head.seq, f"The chain differs from a signed checkpoint: it was rewritten in events {agreed + 1} to {head.seq}."
    )


def _cut_off(head: Head, signed: int) -> Broken:
    if signed < head.seq:
        return Broken(signed + 1, f"Events {signed + 1} to {head.seq} were added after the checkpoint was signed.")
    return Broken(head.seq + 1, f"Events {head.seq + 1} to {signed} were signed, and have been cut off.")
