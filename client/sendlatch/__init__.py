"""Ties a human's yes to one exact email, once."""

from sendlatch._message.draft import compose
from sendlatch._message.eml import from_eml
from sendlatch._message.reply import compose_reply
from sendlatch._wire.client import AsyncClient, Client
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.canonical import fingerprint
from sendlatch.errors import DenialReason, Denied, SendlatchError
from sendlatch.grant import Grant, Outcome, Resolution, State
from sendlatch.v1.action_pb2 import Attachment, EmailAction

__all__ = [
    "AsyncClient",
    "Attachment",
    "Client",
    "DenialReason",
    "Denied",
    "DispatchableAction",
    "EmailAction",
    "Grant",
    "Outcome",
    "Resolution",
    "SendlatchError",
    "State",
    "compose",
    "compose_reply",
    "fingerprint",
    "from_eml",
]
