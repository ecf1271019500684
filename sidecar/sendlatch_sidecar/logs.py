"""Logs: readable on a terminal, JSON otherwise. They hold ids and reasons, and never bodies or tokens."""

import logging
import sys
import time
import traceback
from typing import Any

import orjson
import structlog

from sendlatch.errors import SendlatchError

log = structlog.get_logger()

# An event's other fields may quote a reviewer or a mail server.
_LOGGED = frozenset(["tenant", "grant", "by", "state", "claim", "outcome", "rule", "changed", "traceparent"])


def configure(level: str) -> None:
    renderer: Any = structlog.processors.JSONRenderer(orjson.dumps)
    factory: Any = structlog.BytesLoggerFactory(sys.stderr.buffer)
    if terminal := sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer(pad_event_to=12)
        factory = structlog.WriteLoggerFactory(sys.stderr)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if terminal else None, utc=not terminal),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=factory,
        cache_logger_on_first_use=True,
    )


def log_events(events: list[dict[str, Any]]) -> None:
    info = log.info
    for event in events:
        fields = {name: value for name, value in event.items() if name in _LOGGED}
        if event["kind"] == "denied":
            fields["reason"] = event["reason"]
        info(event["kind"], **fields)


def internal_error(error: Exception) -> SendlatchError:
    """Logs where a bug struck. The exception's own text is left out, since it could quote an email."""
    stack = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    log.error("internal error", error=type(error).__name__, stack=stack)
    return SendlatchError(f"The sidecar met an internal error ({type(error).__name__}). Its log has more.")


class Throttle:
    """Logs each kind of refusal at most once a second, so that a flood cannot fill the disk."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, ...], tuple[float, int]] = {}

    def warn(self, message: str, trace: str = "", **kind: str) -> None:
        key = (message, *kind.values())
        since, skipped = self._kinds.get(key, (-1.0, 0))
        if time.monotonic() - since < 1:
            self._kinds[key] = (since, skipped + 1)
            return
        self._kinds[key] = (time.monotonic(), 0)
        extra = {"coalesced": skipped, "traceparent": trace}
        log.warning(message, **kind, **{name: value for name, value in extra.items() if value})
