"""Tells a rerun of a call from a new one: by the call's keys, and by comparing its arguments with the grant's email."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from sendlatch._message.draft import compose
from sendlatch._wire.client import Client
from sendlatch.errors import Invalid, LimitExceeded, NotFound, SendlatchError
from sendlatch.grant import Grant, State
from sendlatch.integrations import _answers as answers
from sendlatch.integrations import _arguments as read
from sendlatch.integrations._drafting import Drafter
from sendlatch.integrations._earlier import is_for
from sendlatch.integrations._files import NoSuchFile
from sendlatch.v1.gate_pb2 import GetRequest

_ENDED_UNSENT = (State.FAILED, State.REVOKED, State.EXPIRED)


def has_other_files(drafter: Drafter, earlier: Grant, given: Mapping[str, Any]) -> bool:
    """Whether a file that the model named is no longer the one in its email. One that has gone undoes nothing."""
    with suppress(SendlatchError):
        files = compose(attachments=drafter.named_files(given)).attachments
        return not earlier.purged and any(file not in earlier.action.attachments for file in files)
    return False


def differences(drafter: Drafter, earlier: Grant, given: Mapping[str, Any]) -> str | None:
    """How these arguments differ from the email that a grant is for, in words for the model."""
    try:
        if read.send_at(given.get("send_at"), allowed=True) != earlier.send_at:
            return "It differs in send_at."
        try:
            files = drafter.named_files(given)
        except NoSuchFile:
            # A file that has gone since, with its folder or its process, does not undo the request.
            if earlier.purged or (copies := drafter.files_of(earlier.action, given)) is None:
                raise
            files = copies
        if (plain := drafter.as_plain_text(given, files)) and is_for(earlier, plain):
            return None
        action = drafter.action(given, files)
    except (Invalid, LimitExceeded) as error:
        return f"It is invalid. {answers.problem(error)}"
    if is_for(earlier, action):
        return None
    action.tenant, action.actor, action.task = earlier.tenant, earlier.actor, earlier.task
    fields = ["content"]
    if not earlier.purged:
        with suppress(SendlatchError):
            fields = answers.changed(earlier.action, action)
    return f"It differs in {', '.join(map(answers.argument, fields))}."


def keys_of(call_id: str, step: object) -> list[str]:
    """One for the call's request, and one for its retry if that meets a grant that has ended."""
    # No setting is part of it, or a rerun after the setting had changed would make a second request.
    first = key_of("", json.dumps([step, call_id], sort_keys=True, default=str))
    return [first, f"{first}:1"]


def key_of(task: str, call_id: str) -> str:
    return "call:" + hashlib.sha256(f"{task} {call_id}".encode()).hexdigest()


def may_retry(grant: Grant) -> bool:
    return grant.state in _ENDED_UNSENT and not grant.possibly_sent and not answers.declined(grant)


def get_by_key(client: Client, key: str) -> Grant:
    found = client.call(GetRequest(key=key, omit_action=True)).grant
    return Grant(found, lambda: client.get(found.id).action)


def grant_with_key(client: Client, key: str) -> Grant | None:
    try:
        grant = get_by_key(client, key)
    except NotFound:
        return None
    grant.duplicate = True
    return grant


def grants_with_keys(client: Client, keys: list[str]) -> list[Grant]:
    """Up to the first key that has none."""
    return list(filter(None, takewhile(bool, (grant_with_key(client, key) for key in keys))))
