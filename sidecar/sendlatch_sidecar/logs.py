"""Logs: readable on a terminal, JSON otherwise. They hold ids and reasons, and never bodies, recipients or tokens."""

import logging
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import orjson
import structlog

from sendlatch.errors import SendlatchError

T = TypeVar("T")

log = structlog.get_logger()

# An event's other fields may quote a reviewer or a mail server.
_LOGGED = ("by", "grant", "state", "claim", "outcome", "rule", "changed", "traceparent", "tenant")


def _as_json(_: Any, level: str, event: Any) -> bytes:
    event["level"], event["timestamp"] = level, datetime.now(UTC)
    return orjson.dumps(event, default=repr)


def _for_a_terminal() -> Callable[[Any, str, Any], bytes]:
    console = structlog.dev.ConsoleRenderer(pad_event_to=12)
    return lambda _, level, event: console(
        _, level, event | {"level": level, "timestamp": time.strftime("%X")}
    ).encode()


class _Sink:
    """Standard error. A full disk must not turn a log line into a failed call."""

    def __init__(self) -> None:
        self.as_line: Callable[[Any, str, Any], bytes] = _as_json
        self.takes_info = True

    def msg(self, line: bytes) -> None:
        with suppress(OSError):
            sys.stderr.buffer.write(line + b"\n")
            sys.stderr.buffer.flush()

    debug = info = warning = error = msg


_sink = _Sink()


def _without_addresses(_: Any, __: str, event: Any) -> Any:
    """An error may quote what it could not take, such as a line of policy or a row."""
    if "@" in event.get("problem", ""):
        event["problem"] = " ".join("<address>" if "@" in word else word for word in event["problem"].split())
    return event


class _FromClient(logging.Handler):
    """The client library has no structlog."""

    def emit(self, record: logging.LogRecord) -> None:
        log.warning("mail", problem=record.getMessage())


def configure(level: str) -> None:
    logging.getLogger("sendlatch").handlers = [_FromClient(logging.WARNING)]
    lowest = logging.getLevelNamesMapping()[level.upper()]
    _sink.as_line, _sink.takes_info = _for_a_terminal() if sys.stderr.isatty() else _as_json, lowest <= logging.INFO
    structlog.configure(
        processors=[_without_addresses, _sink.as_line],
        wrapper_class=structlog.make_filtering_bound_logger(lowest),
        logger_factory=lambda *_: _sink,
        cache_logger_on_first_use=True,
    )


def keep_off_standard_output() -> None:
    """For a command that does not `configure`, and whose output a program may read."""
    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))


def log_events(events: list[dict[str, Any]]) -> None:
    """As `log.info` for each, with one system call for all."""
    if events and _sink.takes_info:
        _sink.msg(b"\n".join([_sink.as_line(None, "info", _logged(event)) for event in events]))


def _logged(event: dict[str, Any]) -> dict[str, Any]:
    fields = {name: event[name] for name in _LOGGED if name in event}
    if (kind := event["kind"]) == "denied":
        fields["reason"] = event["reason"]
    fields["event"] = kind
    return fields


def frames_of(error: BaseException) -> list[str]:
    return [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]


def internal_error(error: BaseException) -> SendlatchError:
    """Logs where a bug struck. The exception's own text is left out, since it could quote an email."""
    log.error("internal error", error=type(error).__name__, frames=frames_of(error))
    return SendlatchError(f"The sidecar met an internal error ({type(error).__name__}). Its log has more.")


def failure_of(error: BaseException) -> SendlatchError:
    """What a caller is told of an exception. It comes without its frames, which may hold a large email."""
    if not isinstance(error, SendlatchError):
        return internal_error(error)
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)


def attempt(function: Callable[[], T]) -> T | SendlatchError:
    try:
        return function()
    except BaseException as error:  # A library's panic or exit must not end the thread that others wait for.
        return failure_of(error)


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
