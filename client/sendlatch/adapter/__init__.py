"""Sending: the adapter that consumes, sends and reports, and the transports that it sends through."""

from sendlatch._wire.calls import Idempotency
from sendlatch.adapter.email_adapter import EmailAdapter
from sendlatch.adapter.mime import render
from sendlatch.adapter.oauth import OAuth
from sendlatch.adapter.replay import replay_delay
from sendlatch.adapter.transport import Result, Transport, hand_over
from sendlatch.adapter.urls import open_transport

__all__ = [
    "EmailAdapter",
    "Idempotency",
    "OAuth",
    "Result",
    "Transport",
    "hand_over",
    "open_transport",
    "render",
    "replay_delay",
]
