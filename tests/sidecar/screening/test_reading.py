import sys
import unicodedata

import pytest

from sendlatch import Attachment
from sendlatch_sidecar.review.preview import preview
from sendlatch_sidecar.review.sections import sections
from sendlatch_sidecar.screening.characters import normalised
from sendlatch_sidecar.screening.reading import read
from sendlatch_sidecar.screening.urls import host
from tests.support import email
from tests.support.flags import raised
from tests.support.parts import invite


@pytest.mark.parametrize(
    "fields",
    [
        {"html": "<p>Pay at https://bit.ly/x</p>"},
        {"html": "<p>Hi</p><p hidden>https://bit.ly/x</p>"},
        {"html": "<p hidden>https://bit.ly/x</p><p>Hi</p>"},
        {"html": "<p>Pay at bit.ly/x.</p>"},
        {"subject": "See https://bit.ly/x"},
        {"text": "Pay at (bit.ly/x)"},
        {"headers": {"List-Unsubscribe": "<https://bit. ly/x>"}},
        {"headers": {"List-Unsubscribe": "https://bit.ly/x"}},
    ],
)
def test_a_link_is_found_wherever_it_is_written(fields):
    (target,) = read(email(**fields)).targets
    assert target.endswith("bit.ly/x") and host(target) == "bit.ly"


def test_addresses_files_and_a_links_own_text_are_no_further_links():
    action = email(text="Send readme.md to a@b.example", html="<a href=https://acme.example/>acme.example</a>")
    assert read(action).targets == ["https://acme.example/"]


@pytest.mark.parametrize(
    "fields",
    [
        {"html": "<p title='bank details'>details of the bank"},
        {"html": "<style>@media (width:1px){i{display:none}}</style>details bank <i>bank </i><i>details</i>"},
        {"cc": "Bank Details <a@acme.example>"},
        {"attachments": Attachment(filename="bank details.pdf", content=b"%PDF")},
    ],
)
def test_words_hold_all_that_a_recipient_can_read(fields):
    assert "bank details" in read(email(**fields)).words


@pytest.mark.parametrize("padding", [0, 300_000])
def test_a_rule_sees_the_same_of_a_download_whatever_its_size(padding):
    reading = read(email(attachments=Attachment(filename="a.txt", content=b"secret https://bit.ly/x" + b" " * padding)))
    assert reading.complete and "secret" not in reading.words and not reading.targets


def test_every_mark_counts_towards_the_longest_run_that_is_sorted():
    characters = map(chr, range(sys.maxunicode + 1))
    marks = [one for one in characters if unicodedata.combining(unicodedata.normalize("NFKD", one)[0])]
    assert len(marks) > 900
    # The overlay sorts before every other mark.
    assert all(normalised("NFKD", mark * 30 + "\u0334").endswith("\u0334") for mark in marks)
    assert normalised("NFC", "e\u0301 " * 40) == "\xe9 " * 40


@pytest.mark.parametrize(
    ("reader", "fields"),
    [
        ("sendlatch._message.html.reader.Walk", {"html": "<p>Hi"}),
        ("sendlatch._message.html.reader.Document", {"html": "<p>Hi"}),
        ("sendlatch_sidecar.screening.parts.times.in_words", {"attachments": invite()}),
    ],
)
def test_an_email_whose_reader_fails_is_unchecked_and_can_be_shown(reader, fields, monkeypatch):
    monkeypatch.setattr(reader, None)
    action = email(**fields)
    assert "unchecked" in raised(**fields) and not read(action).complete
    assert sections(action).text and preview(action).startswith("<!DOCTYPE html>")
