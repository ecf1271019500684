"""What a form quotes of a grant, so that a decision covers only what was on the page."""

from sendlatch.v1.gate_pb2 import ApproveRequest
from sendlatch.v1.grant_pb2 import Grant


def quote_shown(grant: Grant) -> str:
    return f"{grant.id}:{grant.fingerprint}:{grant.possibly_sent:d}:{grant.mailbox}"


def parse_shown(quoted: str) -> ApproveRequest.Shown:
    grant_id, fingerprint, warned, mailbox, *_ = [*quoted.split(":", 3), "", "", ""]
    return ApproveRequest.Shown(
        grant_id=grant_id, fingerprint=fingerprint, possibly_sent=warned == "1", mailbox=mailbox
    )
