"""How long things last, and how much is allowed. Spans of time are microseconds."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, PositiveInt

from sendlatch.errors import LimitExceeded
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE, SECOND, parse_long_span, parse_span

Span = Annotated[int, BeforeValidator(parse_span)]
LongSpan = Annotated[int, BeforeValidator(parse_long_span)]
Size = Annotated[ByteSize, Field(gt=0)]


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
    recipients: PositiveInt = 1000
    attachments: PositiveInt = 100
    pending: PositiveInt = 10_000
    stored_bytes_per_hour: Size = ByteSize(2**30)
    suppressions_per_hour: PositiveInt = 1000
    tries: PositiveInt = 30
    batch_items: PositiveInt = 1000
    calls_in_flight: PositiveInt = 1024
    bytes_in_flight: Size = ByteSize(48 * 2**20)
    total_bytes_in_flight: Size = ByteSize(256 * 2**20)
    watches: PositiveInt = 4096
    smtp_connections: PositiveInt = 256
