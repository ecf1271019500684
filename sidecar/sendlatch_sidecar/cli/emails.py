"""Reads the emails of many grants, a lot to a call."""

from collections.abc import Iterator, Sequence

from sendlatch import Client

_AT_ONCE = 250


def stored_emails(client: Client, ids: Sequence[str]) -> Iterator[bytes]:
    """In order, in their canonical bytes. One that is gone or damaged is empty."""
    from sendlatch.v1.history_pb2 import GetEmailsRequest

    done, at_once = 0, _AT_ONCE
    while wanted := ids[done : done + at_once]:
        emails = client.call(GetEmailsRequest(grant_ids=wanted)).emails
        yield from emails
        # Of large emails, an answer holds only the first few.
        done, at_once = done + len(emails), min(2 * len(emails), _AT_ONCE)
