"""Ties a human's yes to one exact email, once."""

from sendlatch.canonical import fingerprint
from sendlatch.client import AsyncClient, Client
from sendlatch.dispatchable import DispatchableAction
from sendlatch.draft import compose
from sendlatch.eml import from_eml
from sendlatch.errors import DenialReason, Denied, SendlatchError
from sendlatch.grant import Grant, Outcome, Resolution, State
from sendlatch.reply import compose_reply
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
