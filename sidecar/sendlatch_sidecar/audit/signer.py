"""Signs checkpoints and receipts, outside any transaction, and only for a chain that it has checked."""

import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.audit import chain, delivered, forks
from sendlatch_sidecar.audit.chain import Broken
from sendlatch_sidecar.audit.checkpoints import CheckpointFile
from sendlatch_sidecar.audit.kinds import CHECKPOINT, RECEIPT
from sendlatch_sidecar.audit.lineage import holds, store_id
from sendlatch_sidecar.config.schema import Audit
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.store.interface import Head, Store

_PAGE = 2000


class Signer:
    def __init__(self, store: Store, audit: Audit) -> None:
        self._store, self._audit = store, audit
        if audit.key and not os.access(audit.key, os.R_OK):
            raise NotConfigured(
                f"Cannot read the signing key {audit.key}. Make one with `sendlatch audit rotate-key`, "
                'or set audit.key = "off".'
            )
        self._lock = threading.Lock()
        self._file = CheckpointFile(audit.checkpoints)

    def unsigned(self) -> list[str]:
        """The tenants whose chains do not end at their last checkpoint. If that cannot be read, all of them."""
        heads = self._store.heads()
        with self._lock:
            try:
                self._file.refresh(store_id(self._store))
                signed = self._file.heads()
                return [
                    tenant
                    for tenant in heads | signed
                    if (head := heads.get(tenant, Head())) != signed.get(tenant, Head())
                    or not self._file.holds(tenant, head)
                ]
            except NotConfigured:
                return list(heads)

    def checkpoint(self, tenant: str) -> tuple[str, Head]:
        with self._lock:
            self._file.refresh(store := store_id(self._store))
            branches = self._file.anchors(tenant)
            lost = forks.lost_in_a_restore(self._store, tenant, self._audit.checkpoints, branches)
            branch = max((number + 1 if head in lost else number for head, number in branches.items()), default=0)
            anchors = sorted(branches.keys() - lost) or [Head()]
            head = anchors[0]
            for head, _ in self._walk(tenant, anchors[0], anchors):  # noqa: B007
                pass
            claims = {"tenant": tenant, "seq": head.seq, "hash": head.hash, "store": store, "branch": branch}
            token = self._sign(CHECKPOINT, claims)
            if lost:
                log.warning("signed events lost in a restore", tenant=tenant, seq=max(lost).seq)
            if lost or not self._file.holds(tenant, head):
                self._file.append(tenant, head, branch, token)
                log.info("checkpoint", tenant=tenant, seq=head.seq, checkpoint=token)
            return token, head

    def receipt(self, tenant: str, grant_id: str, stored: Mapping[str, str]) -> str:
        """Follows the chain from the grant's first event to a checkpoint, so that no edited event is signed.

        `stored` has the fingerprint and digests of the stored email. Once that is purged, an event has them.
        """
        _, anchor = self.checkpoint(tenant)
        first = self._store.events(tenant, 0, 1, grant_id)
        start = Head(first[0].seq - 1, orjson.loads(first[0].line)["prev"]) if first else anchor
        lines = (line for _, line in self._walk(tenant, start, [anchor]) if grant_id.encode() in line)
        events = [event for event in map(orjson.loads, lines) if event.get("grant") == grant_id]
        if not events or events[0]["kind"] != "requested":
            raise Broken(start.seq + 1, f"The audit trail does not hold the request for grant {grant_id}.")
        asked, decisions = events[0], [event for event in events if event["kind"] != "denied"]
        reports = [event for event in events if event["kind"] == "reported"]
        about_this_email = [one for one in (stored, *events) if one["fingerprint"] == asked["fingerprint"]]
        return self._sign(
            RECEIPT,
            {
                **{name: asked.get(name, "") for name in ("tenant", "grant", "actor", "task", "tool", "fingerprint")},
                **{name: one[name] for one in about_this_email for name in delivered.CLAIMS if name in one},
                "state": decisions[-1]["state"],
                "requested": _who_and_when(asked),
                **{name: asked[name] for name in ["send_at"] if name in asked},
                "approvals": _approvals(events),
                "rule": asked.get("rule", ""),
                "policy": asked.get("policy", ""),
                "mail_server": reports[-1].get("detail", "") if reports else "",
                "denials": sum(1 + e.get("coalesced", 0) for e in events if e["kind"] == "denied"),
                "events": decisions,
                "checkpoint": anchor._asdict(),
            },
        )

    def _walk(self, tenant: str, head: Head, anchors: list[Head]) -> Iterator[tuple[Head, bytes]]:
        """Each event after `head`, up to the store's own head. The chain must pass through `anchors`."""
        end = self._store.heads().get(tenant, Head())
        for anchor in anchors:
            if not holds(self._store, tenant, anchor):
                raise Broken(
                    anchor.seq,
                    f"The chain of {tenant} no longer holds event {anchor.seq} as it was signed, and no recovery "
                    f"accounts for that. If you trust the chain, keep {self._audit.checkpoints} under another name "
                    "and restart.",
                )
        signed = dict(anchors)
        while head.seq < end.seq and (rows := self._store.events(tenant, head.seq, min(_PAGE, end.seq - head.seq))):
            for row in rows:
                head = chain.follow(head, row.line)
                if signed.get(head.seq, head.hash) != head.hash:
                    raise Broken(head.seq, f"Event {head.seq} of {tenant} is not the one that was signed.")
                yield head, row.line
        if head != end:
            raise Broken(head.seq, f"The chain of {tenant} does not end at its head, event {end.seq}.")

    def _sign(self, kind: str, claims: dict[str, Any]) -> str:
        if self._audit.key is None:
            raise NotConfigured("This sidecar has no signing key. Set audit.key, or ask one that has it.")
        from sendlatch_sidecar.audit import keys  # Loads the cryptography library.

        return keys.sign(self._audit.key, kind, claims | {"time": chain.timestamp(self._store.now())})


def _who_and_when(event: dict[str, Any]) -> dict[str, str]:
    return {name: event[name] for name in ("by", "by_name", "by_issuer", "by_subject", "time") if name in event}


def _approvals(events: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Without those that stopped counting when their reviewer was removed."""
    approvals: list[dict[str, str]] = []
    for event in events:
        if event["kind"] == "approved":
            approvals.append(_who_and_when(event))
        approvals = [approval for approval in approvals if approval["by"] not in event.get("former", ())]
    return approvals
