"""The second step of an edit. Nobody has reviewed what a reviewer types, so they see its flags before it counts."""

import hashlib
from collections.abc import Sequence

from sendlatch.errors import Stale
from sendlatch.v1.gate_pb2 import Warnings
from sendlatch.v1.grant_pb2 import LEVEL_CHECK, LEVEL_DANGER, Flag
from sendlatch_sidecar.core import caps
from sendlatch_sidecar.core.commands import Check
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import possibly_sent


class Unaccepted(Stale):
    """Refuses the command, so that it changes nothing."""

    def __init__(self, warnings: Warnings) -> None:
        super().__init__("This edit has warnings that the reviewer has not accepted.")
        self.warnings = warnings


def need_accepted(check: Check, original: Record, edit: Record) -> None:
    """Danger counts even if the original had it, or a trivial edit would be a way round its second step."""
    flags = sorted([*_new_or_dangerous(original.flags, edit.flags), *check.broken], key=lambda flag: -flag.level)
    if original.mailbox not in ("", edit.mailbox):
        flags.append(Flag(kind="mailbox", level=LEVEL_CHECK, detail=f"Another mailbox will send it: {edit.mailbox}"))
    flags += caps.as_flags(caps.notice_for_edit(original, edit))
    if possibly_sent(original):
        flags.insert(0, Flag(kind="possibly_sent", level=LEVEL_DANGER, detail="It may have been sent already."))
    accepted = repr([original.id, edit.fingerprint, [(flag.kind, flag.level, flag.detail) for flag in flags]])
    confirmation = hashlib.sha256(accepted.encode()).hexdigest()
    if flags and check.confirmation != confirmation:
        raise Unaccepted(Warnings(flags=flags, confirmation=confirmation))


def _new_or_dangerous(before: Sequence[Flag], after: Sequence[Flag]) -> list[Flag]:
    return [flag for flag in after if flag.level >= LEVEL_DANGER or (flag.level >= LEVEL_CHECK and flag not in before)]
