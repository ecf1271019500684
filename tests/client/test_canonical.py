import hashlib
import json

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st

from sendlatch import EmailAction, canonical, fingerprint
from sendlatch.errors import Invalid, UnknownField
from tests.support import ROOT

VECTORS = json.loads((ROOT / "proto/vectors.json").read_text())


def fields_of(descriptor):
    """Any message, as a dict. It follows the descriptor, so a new field is covered at once."""
    scalars = {9: st.text(max_size=140), 12: st.binary(max_size=300), 8: st.booleans()}
    values = {}
    for field in descriptor.fields:
        one = fields_of(field.message_type) if field.message_type else scalars[field.type]
        values[field.name] = st.lists(one, max_size=3) if field.is_repeated else one
    return st.fixed_dictionaries({}, optional=values)


ACTIONS = fields_of(EmailAction.DESCRIPTOR)


def tidied(fields):
    action = EmailAction(**fields)
    for name in ("tool", "sender"):
        if not getattr(action, name).ListFields():
            action.ClearField(name)
    return action


@given(ACTIONS)
def test_the_encoding_agrees_with_protobufs_parser_and_serializer(fields):
    encoded = canonical.encode(EmailAction(**fields))
    assert EmailAction.FromString(encoded) == tidied(fields)
    assert encoded == tidied(fields).SerializeToString(deterministic=True)
    assert fingerprint(EmailAction(**fields)) == hashlib.sha256(b"sendlatch.v1.EmailAction\0" + encoded).hexdigest()


@given(ACTIONS, st.randoms())
def test_the_order_of_fields_does_not_change_the_fingerprint(fields, random):
    shuffled = random.sample(list(fields.items()), len(fields))
    wire = b"".join(EmailAction(**{name: value}).SerializeToString() for name, value in shuffled)
    expected = fingerprint(EmailAction(**fields))
    assert fingerprint(EmailAction.FromString(wire)) == fingerprint(EmailAction(**dict(shuffled))) == expected


@given(ACTIONS, ACTIONS)
def test_only_equal_actions_share_a_fingerprint(one, other):
    same = fingerprint(EmailAction(**one)) == fingerprint(EmailAction(**one | other))
    assert same == (tidied(one) == tidied(one | other))


@pytest.mark.parametrize("vector", VECTORS["vectors"], ids=lambda vector: vector["name"])
def test_the_vectors_hold(vector):
    action = ParseDict(vector["action"], EmailAction())
    assert (canonical.encode(action).hex(), fingerprint(action)) == (vector["canonical"], vector["fingerprint"])


@pytest.mark.parametrize("vector", VECTORS["spellings"], ids=lambda vector: vector["name"])
def test_another_spelling_is_the_same_email(vector):
    assert fingerprint(EmailAction.FromString(bytes.fromhex(vector["wire"]))) == vector["fingerprint"]


@pytest.mark.parametrize("vector", VECTORS["refused"], ids=lambda vector: vector["name"])
def test_a_field_from_the_future_is_refused(vector):
    with pytest.raises(UnknownField):
        canonical.decode(bytes.fromhex(vector["wire"]), vector["fingerprint"])


def test_bytes_that_are_not_the_approved_ones_are_refused():
    with pytest.raises(Invalid, match="does not match"):
        canonical.decode(canonical.encode(EmailAction(subject="b")), fingerprint(EmailAction(subject="a")))
