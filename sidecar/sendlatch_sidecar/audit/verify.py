"""Checks an export offline, in flat memory, with the public key alone.

An export is one tenant's events, a line each from the first, and then a signed checkpoint of the last.
"""

from collections.abc import Iterable
from itertools import chain as one_after_another
from typing import NamedTuple

import orjson
from joserfc.jwk import KeySet

from sendlatch.errors import Invalid
from sendlatch_sidecar.audit import chain, checkpoints, keys
from sendlatch_sidecar.audit.chain import Broken
from sendlatch_sidecar.store.interface import Head


class Verified(NamedTuple):
    tenant: str
    events: int
    #: How many of the kept checkpoints the chain passes through.
    checkpoints: int
    #: How many were left out, because their writing was cut short.
    torn: int


def verify_export(lines: Iterable[bytes], public: KeySet, kept: Iterable[str] = ()) -> Verified:
    """Raises `Broken` at the first fault. `kept` are checkpoints that were stored out of the sidecar's reach."""
    stripped = filter(None, (line.removeprefix(b"\xef\xbb\xbf").strip() for line in lines))
    first = next(stripped, b"")
    try:
        opening = orjson.loads(first)
        tenant = opening.get("tenant") or keys.verify(opening["checkpoint"], public, keys.CHECKPOINT)["tenant"]
    except (ValueError, KeyError, AttributeError):
        raise Broken(1, "The file does not start with an event. An export is JSON lines in UTF-8.") from None

    signed: dict[int, set[str]] = {}
    torn = 0
    for token in checkpoints.tokens(kept):
        if checkpoints.is_torn(token):
            torn += 1
            continue
        claims = keys.verify(token, public, keys.CHECKPOINT)
        if claims["tenant"] == tenant:
            signed.setdefault(claims["seq"], set()).add(claims["hash"])

    head, agreed, sealed = Head(), 0, False
    for line in one_after_another([first], stripped):
        if sealed := line.startswith(b'{"checkpoint"'):
            try:
                claims = keys.verify(orjson.loads(line)["checkpoint"], public, keys.CHECKPOINT)
            except (ValueError, AttributeError) as error:
                raise Broken(head.seq, f"After event {head.seq}: {error}") from None
            if claims["tenant"] != tenant:
                raise Invalid(f"The export of {tenant} ends with a checkpoint of another tenant.")
            if claims["seq"] != head.seq:
                raise _cut_off(head, claims["seq"])
            expected = {claims["hash"]}
        else:
            head = chain.follow(head, line)
            if head.seq not in signed:
                continue
            expected = signed[head.seq]
        if expected != {head.hash}:
            raise Broken(
                head.seq,
                f"The chain differs from a signed checkpoint: it was rewritten in events {agreed + 1} to {head.seq}.",
            )
        agreed = head.seq
    if signed and max(signed) > head.seq:
        raise _cut_off(head, max(signed))
    if not sealed:
        raise Broken(
            head.seq,
            f"The export does not end with a signed checkpoint: it was cut or added to after event {agreed}.",
        )
    return Verified(tenant, head.seq, len(signed), torn)


def _cut_off(head: Head, signed: int) -> Broken:
    if signed < head.seq:
        return Broken(signed + 1, f"Events {signed + 1} to {head.seq} were added after the checkpoint was signed.")
    return Broken(head.seq + 1, f"Events {head.seq + 1} to {signed} were signed, and have been cut off.")
