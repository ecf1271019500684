"""The canonical encoding of an action, and its fingerprint. docs/fingerprint.md is the specification.

Protobuf does not promise that its own serializer is canonical, so this encoder defines the bytes.
It is driven by the descriptor, so a new field cannot be left out.
"""

import hashlib
from collections.abc import Iterable
from functools import cache

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from sendlatch.errors import Invalid, UnknownField
from sendlatch.v1.action_pb2 import EmailAction

_PREFIX = b"sendlatch.v1.EmailAction\0"
_STRING, _BYTES = FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES
_BOOL, _MESSAGE = FieldDescriptor.TYPE_BOOL, FieldDescriptor.TYPE_MESSAGE
_SINGULAR = (str, bytes, bool, Message)
_ONE_BYTE = [bytes([number]) for number in range(128)]


def fingerprint(action: EmailAction) -> str:
    """The lowercase hex SHA-256 that an approval is tied to."""
    return digest(chunks(action))


def encode(action: EmailAction) -> bytes:
    return b"".join(chunks(action))


def chunks(action: EmailAction) -> list[bytes]:
    """The encoding in parts, with each field's value a part of its own, so that large ones are not copied."""
    out: list[bytes] = []
    _write(require_action(action), out)
    return out


def require_action(action: object) -> EmailAction:
    if not isinstance(action, EmailAction):
        raise Invalid(f"Expected an EmailAction, as compose() returns, and got {type(action).__name__}.")
    return action


def digest(parts: Iterable[bytes]) -> str:
    """The fingerprint of bytes that are already canonical."""
    sha = hashlib.sha256(_PREFIX)
    for part in parts:
        sha.update(part)
    return sha.hexdigest()


def decode(canonical: bytes, expected: str) -> EmailAction:
    """The action in these bytes. Raises unless its fingerprint is `expected` and this release knows every field."""
    try:
        return verified(EmailAction.FromString(canonical), expected)
    except DecodeError as error:
        raise Invalid("The bytes are not an EmailAction.") from error


def verified(action: EmailAction, expected: str) -> EmailAction:
    if fingerprint(action) != expected:
        raise Invalid("The email does not match its fingerprint, so it must not be shown or sent.")
    return action


def changed_fields(approved: EmailAction, candidate: EmailAction) -> list[str]:
    return [
        field.name
        for field in EmailAction.DESCRIPTOR.fields
        if getattr(approved, field.name) != getattr(candidate, field.name)
    ]


def _write(message: Message, out: list[bytes]) -> int:
    """Appends a message's fields, and returns their size."""
    if len(UnknownFieldSet(message)):
        number = UnknownFieldSet(message)[0].field_number
        raise UnknownField(
            f"{message.DESCRIPTOR.name} has a field (number {number}) that this release does not know, "
            "or that has the wrong type. Upgrade sendlatch here, or leave the field out."
        )
    size = 0
    # ListFields gives the fields that are not at their default, by ascending number.
    for field, value in message.ListFields():
        tag, kind = _layout(field)
        singular = isinstance(value, _SINGULAR)
        for item in (value,) if singular else value[:]:  # A slice is twice as fast as iterating over the field.
            at = len(out)
            out.append(b"")
            if kind == _BOOL:
                out[at] = tag + _ONE_BYTE[item]
                size += len(out[at])
                continue
            if kind == _MESSAGE:
                length = _write(item, out)
            else:
                out.append(item.encode() if kind == _STRING else item)
                length = len(out[-1])
            if length or not singular:
                out[at] = tag + _varint(length)
                size += len(out[at]) + length
            else:
                del out[at:]
    return size


@cache
def _layout(field: FieldDescriptor) -> tuple[bytes, int]:
    if field.type not in (_STRING, _BYTES, _BOOL, _MESSAGE):
        raise TypeError(f"{field.full_name} has a type with no canonical encoding")
    return _varint(field.number << 3 | (0 if field.type == _BOOL else 2)), field.type


def _varint(number: int) -> bytes:
    if number < 128:
        return _ONE_BYTE[number]
    return bytes([number & 127 | 128]) + _varint(number >> 7)
