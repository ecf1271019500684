"""How long things last, and how much is allowed. Spans of time are microseconds."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, PositiveInt

from sendlatch.errors import LimitExceeded
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE, SECOND, parse_long_span, parse_span


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Span = Annotated[int, BeforeValidator(parse_span)]
LongSpan = Annotated[int, BeforeValidator(parse_long_span)]
Size = Annotated[ByteSize, Field(gt=0), BeforeValidator(_no_boolean)]
Count = Annotated[PositiveInt, BeforeValidator(_no_boolean)]


class OverQuota(LimitExceeded):
    """Past a limit that is not this email's fault, so the same request may pass later."""


class Section(BaseModel):
    """A table of a file that people write. A mistyped key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Times(Section):
    request: Span = 72 * HOUR
    approval: Span = 15 * MINUTE
    mailer_approval: Span = 24 * HOUR
    longest_approval: Span = 7 * DAY
    lease: Span = 15 * MINUTE
    #: The wait after the first failed try. It doubles with each, up to an hour.
    retry: Span = 5 * SECOND
    #: How long after a restore agents may still be repeating requests that the store has lost.
    after_restore: LongSpan = 72 * HOUR


class Limits(Section):
    action_bytes: Annotated[Size, Field(le=2**30)] = ByteSize(40 * 2**20)
    recipients: Count = 1000
    attachments: Count = 100
    pending: Count = 10_000
    stored_bytes_per_hour: Size = ByteSize(2**30)
    suppressions_per_hour: Count = 1000
    tries: Count = 30
    batch_items: Count = 1000
    calls_in_flight: Count = 1024
    bytes_in_flight: Size = ByteSize(48 * 2**20)
    total_bytes_in_flight: Size = ByteSize(256 * 2**20)
    watches: Count = 4096
    smtp_connections: Count = 256
