import random
import time
from base64 import b64encode

import pytest

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Context
from sendlatch_sidecar.screening.people import Part, Person

ZOE, BOT, BOB = ({"address": one} for one in ("Zoe+shop@x.example", "bot@acme.example", "bob@y.example"))
OTHERS = ["azoe@x.example", "mary.zoe@x.example", "o'zoe@x.example", "mary+zoe@x.example", "zoe2@x.example"]
OTHERS += ["zoe@x.example.org", "zoe@x.examples", "zoe@x.example-b.org", "zoe@ax.example", "zoe@sub.x.example"]


def part(context=(), **fields):
    return Person("zoe@x.example").part_in(EmailAction(**{"sender": BOT, "to": [BOB]} | fields), context)


@pytest.mark.parametrize("field", ["to", "cc", "bcc", "reply_to", "shown_to", "shown_cc"])
def test_a_person_is_party_in_any_place_and_those_with_a_longer_address_are_not(field):
    assert part(**{field: [BOB, ZOE]}) is Part.PARTY
    assert part(**{field: [{"address": one} for one in OTHERS]}, text=" ".join(OTHERS)) is None


@pytest.mark.parametrize(
    "text",
    [
        "Ask ZOE@X.Example.",
        "'zoe+a.b@x.example'",
        '<"zoe"@x.example>',
        "/stop?who=zoe%2Bshop%40x.example&a=1",
        "/search?q=from%20zoe%40x.example",
        "<b>zoe&#64;x.example</b>",
        "zoe [at] x.example",
        "请联系zoe@x.example谢谢",
        "So...zoe@x.example...well",
    ],
)
def test_an_address_is_found_in_text_however_it_is_spelt(text):
    assert (part(text=text), part([Context(text=text)])) == (Part.MENTIONED, Part.PARTY)


def test_an_international_address_is_found_in_either_form():
    person = Person("zoë@xn--bcher-kva.example")
    for text in ("ZOË@BÜCHER.example", "zoe\u0308@bu\u0308cher.example", "zoë@XN--bcher-kva.example"):
        assert person.is_in([text.encode()])
    assert not person.is_in(["zoe@bücher.example zoë@bucher.example"])


@pytest.mark.slow
def test_a_large_binary_file_is_searched_quickly():
    data, began = random.Random(0).randbytes(20 * 2**20) + " ZOË@BÜCHER.example ".encode(), time.process_time()
    assert Person("zoë@xn--bcher-kva.example").is_in([data]) and time.process_time() - began < 2


def test_an_address_with_a_tag_stands_only_for_itself():
    person = Person("ticket+1@x.example")
    assert [person.has(f"ticket{tag}@x.example") for tag in ("+1", "+12", "")] == [True, False, False]
    assert not person.is_in(["ticket+12@x.example ticket@x.example"])


def test_an_email_in_the_context_or_attached_is_decoded():
    named = b"From: =?utf-8?b?%s?=\r\n\r\nHello" % b64encode(b"Zoe <zoe@x.example>")
    quoted = b"From: bob@y.example\r\nContent-Transfer-Encoding: base64\r\n\r\n" + b64encode(b"zoe@x.example wrote")
    assert [part([Context(email=one)]) for one in (named, quoted)] == [Part.PARTY] * 2
    attached = [part(attachments=[{"content_type": "message/rfc822", "content": one}]) for one in (named, quoted)]
    assert attached == [Part.PARTY, Part.MENTIONED]


def test_a_sender_is_not_party_to_all_that_they_send():
    assert part([Context(text="zoe@x.example")], sender=ZOE, bcc=[ZOE], reply_to=[ZOE]) is Part.SENDER
    assert part(sender=ZOE, to=[ZOE]) is Part.PARTY
