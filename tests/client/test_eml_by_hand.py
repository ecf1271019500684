"""Messages as scripts write them by hand, and the cost of reading very long ones."""

import random
import re
import time

import pytest

from sendlatch import from_eml
from sendlatch._message import header_people
from sendlatch._message.eml import read_message
from sendlatch._message.flowed import unflowed
from sendlatch.errors import Invalid, LimitExceeded

FROM = "From: bot@acme.example\n"


def submitted(source, **limits):
    return read_message(source, ["a@x.example"], {}, mail_from="bot@acme.example", **limits)


@pytest.mark.parametrize("body", ["Hello\n", "Alert: the disk is full\n", "Alert: full\n\nTo: be fixed\n"])
@pytest.mark.parametrize("gap", ["\n", "\r\n"])
def test_a_message_without_headers_keeps_its_first_line(gap, body):
    action = submitted(gap + body)
    assert (action.text, list(action.dropped_headers)) == (body, [])


@pytest.mark.parametrize("lead", ["\n", "\r\n\r\n", "  ", "\n  "])
def test_space_before_the_first_header_is_passed_over(lead):
    action = submitted(f"{lead}Date: today\nSubject: Week\n 1\n\nHello")
    assert (action.subject, action.text) == ("Week 1", "Hello")


@pytest.mark.parametrize("lead", ["", "\n"])
def test_indented_headers_do_not_end_up_in_the_subject(lead):
    with pytest.raises(Invalid, match="indented"):
        submitted(f"{lead}    Subject: Hi\n    Bcc: secret@x.example\n\n    Hello")


@pytest.mark.parametrize("to", ["undisclosed-recipients", "Undisclosed Recipients <>", "<Undisclosed-Recipient:;>"])
def test_undisclosed_recipients_are_the_envelopes(to):
    action = submitted(f"To: {to}\n\nHello")
    assert (list(action.to), [box.address for box in action.bcc]) == ([], ["a@x.example"])


@pytest.mark.parametrize("name", ["Acme, Inc.", "[Acme] Bot", "Acme: Billing", "Zoë, Ops"])
@pytest.mark.parametrize("form", ["{} <bot@acme.example>", "{}", '"{}"'])
def test_the_sender_keeps_a_name_that_has_no_quotes_or_no_address(form, name):
    sender = submitted(f"From: {form.format(name)}\n\nHello").sender
    assert (sender.name, sender.address) == (name, "bot@acme.example")


@pytest.mark.parametrize(
    "header", ["From: a@x.example, Bot <bot@acme.example>", "To: Doe, Jane <a@x.example>", "To: Customers"]
)
def test_what_could_be_a_further_person_is_still_refused(header):
    with pytest.raises(Invalid, match=r"one sender|not a clear list"):
        submitted(f"{header}\n\nHello")


def test_a_file_with_a_bare_type_and_no_disposition_keeps_its_name_and_kind():
    [file] = submitted("Content-Type: pdf\nContent-Disposition: filename=a.pdf\n\n%PDF").attachments
    assert (file.filename, file.content_type, file.content) == ("a.pdf", "application/pdf", b"%PDF")


@pytest.mark.parametrize("header", ["From", "To", "Cc", "Bcc", "Reply-To"])
def test_people_past_the_limit_are_refused_before_the_rest_are_read(header):
    with pytest.raises(LimitExceeded, match="5 recipients"):
        submitted(f"{header}: {'a@x.example (A), ' * 200}not an address\n\nHello", max_recipients=5)


@pytest.mark.parametrize("form", ["{}", "{} (Ann)", "Ann B. Lee <{}>", '"Lee, Ann" <{}>', "=?UTF-8?Q?Zo=C3=AB?= <{}>"])
def test_a_long_list_of_usual_addresses_is_spared_the_slow_parser(form, monkeypatch):
    monkeypatch.delattr(header_people, "_parsed_people")
    addresses = [f"u{number}@x.example" for number in range(200)]
    action = from_eml(f"{FROM}To: {', '.join(map(form.format, addresses))}\n\nHello")
    assert [box.address for box in action.to] == addresses


def test_the_quick_reading_of_people_agrees_with_the_email_package():
    rng, compared = random.Random(1), 0
    marks = [*"aé _'-,.@():;\\", "=20", "=C3=A9", "=22", "=0A", "=?"]
    for _ in range(600):
        name = rng.choice(["{}", '"{}"', "=?utf-8?q?{}?="]).format("".join(rng.choices(marks, k=rng.randrange(4))))
        value = name + rng.choice(
            [" <a.b@x.example>", " <o'b@x.example>, b@y.example", "a@x.example,", "<a@x.example> (A)"]
        )
        if people := header_people._plain_people("To", value):
            assert people == header_people._parsed_people("To", value), value
            compared += 1
    assert compared > 100


def unflowed_by_line(text, delete_space):
    out, open_quotes = "", None
    for quotes, rest in re.findall(r"(?m)^(>*) ?(.*)", text):
        if quotes != open_quotes or rest == "-- ":
            out += f"\n{quotes} " if quotes and rest else f"\n{quotes}"
        soft = rest.endswith(" ") and rest != "-- "
        out += rest[:-1] if soft and delete_space else rest
        open_quotes = quotes if soft else None
    return out[1:]


@pytest.mark.parametrize("delete_space", [False, True])
def test_flowed_text_reads_as_it_would_line_by_line(delete_space):
    rng = random.Random(1)
    for _ in range(2000):
        text = "".join(rng.choices(["\n", "\n", ">", " ", "a", "-- "], k=rng.randrange(14)))
        assert unflowed(text, delete_space) == unflowed_by_line(text, delete_space), text


@pytest.mark.parametrize("line", ["\n", " \n", ">\n", "> \n", "a \n", "> a \n"])
def test_short_flowed_lines_cost_less_than_a_step_each(line):
    def cost(read):
        started = time.process_time()
        read(line * 30_000, False)
        return time.process_time() - started

    assert min(cost(unflowed) for _ in range(3)) < cost(unflowed_by_line) / 2
