import base64
import json

from sendlatch.v1.audit_pb2 import GetReceiptRequest
from tests.support import approved, batch, events


def test_each_receipt_counts_its_own_grants_denials(clocked):
    flooded, other = approved(clocked), approved(clocked)
    for grant_id, count in ((flooded.id, 60), ("g" + "0" * 45, 9), (other.id, 1)):
        batch(clocked.adapter, "consume", [{"grant_id": grant_id, "fingerprint": "0" * 64}] * count)

    def counted(grant):
        claims = clocked.reviewer.call(GetReceiptRequest(grant_id=grant.id)).receipt.split(".")[1]
        return json.loads(base64.urlsafe_b64decode(claims + "=="))["denials"]

    assert [counted(grant) for grant in (flooded, other, flooded)] == [60, 1, 60]
    assert len(events(clocked.reviewer, flooded.id)) < 30
