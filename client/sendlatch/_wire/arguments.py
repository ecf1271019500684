"""Turns what a caller gives into the fields of a request, or says what is wrong with it."""

import math
import os
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from enum import Enum
from pathlib import Path
from typing import Any, Protocol, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from sendlatch.errors import Invalid
from sendlatch.grant import Grant, State
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.grant_pb2 import Context

M = TypeVar("M", bound=Message)
E = TypeVar("E", bound=Enum)


class SavedEmail(Protocol):
    """An `email.message.Message`, which is slow to import."""

    def as_bytes(self) -> bytes: ...


Span = float | timedelta
ContextItem = bytes | str | os.PathLike[str] | SavedEmail


def one_or_many(given: str | Iterable[str]) -> Iterable[str]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else given


def grant_filter(states: Iterable[State | str], tenant: str, actor: str, task: str) -> pb.Filter:
    numbers = [member(State, state).value for state in ([states] if isinstance(states, str) else states)]
    return build(pb.Filter, states=numbers, tenant=tenant, actor=actor, task=task)


def context_items(given: Any) -> list[Context]:
    one = isinstance(given, str | bytes | bytearray | os.PathLike) or hasattr(given, "as_bytes")
    items = [] if given is None else [given] if one or not isinstance(given, Iterable) else given
    return [_context_item(item) for item in items]


def _context_item(item: object) -> Context:
    try:
        if isinstance(item, str):
            return Context(text=item)
        if isinstance(item, bytes | bytearray):
            return Context(email=bytes(item))
        if isinstance(item, os.PathLike):
            return Context(email=Path(item).read_bytes())
        if hasattr(item, "as_bytes"):
            return Context(email=item.as_bytes())
    except (OSError, ValueError) as error:
        raise Invalid(f"context: cannot use this {type(item).__name__}: {error}") from error
    raise Invalid(f"context: expected text, or an email as bytes, a Path or a Message, and got {type(item).__name__}.")


def build(kind: Callable[..., M], **fields: Any) -> M:
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:
        if isinstance(fields.get("grant_id") or fields.get("revises"), Grant):
            raise Invalid("Pass grant.id, and not the grant.") from error
        given = ", ".join(f"{name}: {type(value).__name__}" for name, value in fields.items())
        raise Invalid(f"An argument has the wrong type or is not valid Unicode ({given}).") from error


def member(kind: type[E], value: E | str) -> E:
    name = value.name if isinstance(value, kind) else str(value).upper().replace("-", "_")
    if name not in kind.__members__:
        raise Invalid(f"{value!r} is not one of: {', '.join(kind.__members__).lower()}.")
    return kind[name]


def seconds_of(span: Span, name: str) -> float:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if not isinstance(seconds, int | float) or not math.isfinite(seconds) or abs(seconds) > 1e10:
        raise Invalid(f"{name} is a number of seconds or a timedelta, and not {span!r}.")
    return seconds


def timestamp_of(send_at: datetime | None) -> Timestamp | None:
    if send_at is None:
        return None
    if not isinstance(send_at, datetime) or send_at.utcoffset() is None:
        example = 'datetime(2030, 1, 7, 9, tzinfo=ZoneInfo("Europe/Paris"))'
        raise Invalid(f"send_at is a datetime with a time zone, such as {example}, and not {send_at!r}.")
    seconds = send_at.replace(microsecond=0).timestamp()
    return Timestamp(seconds=int(seconds), nanos=send_at.microsecond * 1000)


def duration_of(span: Span | None) -> Duration | None:
    if span is None:
        return None
    duration = Duration()
    duration.FromMicroseconds(round(seconds_of(span, "ttl") * 1e6))
    return duration
