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


@pytest.mark.parametrize(
    "split",
    [
        *(
            f"{{}}{gap}{{}}"
            for gap in (
                *("<span hidden> </span>", "<span hidden><div></div></span>", "<br hidden>", "<img hidden alt=' '>"),
                *("<img alt=x>", "<div style=float:left></div>", "<div style=float:right>x y</div>", "&hairsp;"),
                *(f"<i style={css}> </i>" for css in ("font-size:1px", "font-size:6px", "word-spacing:-3px")),
                "<span style=display:inline-block> <div></div> </span>",
                "<div style=position:absolute;left:-999px></div>",
            )
        ),
        "<div style=display:flex><div>{} </div> <div><p>{}</p></div></div>",
        "<table cellspacing=0 cellpadding=0><tr><td>{}</td>\n<td> {}</td></table>",
    ],
)
def test_a_gap_that_takes_no_room_splits_neither_a_word_nor_a_site(split):
    assert "top secret" in read(email(html=f"<div>{split.format('top se', 'cret')}</div>")).words
    link = f"<a href=https://evil.example/>{split.format('acme', '.example')}</a>"
    assert "opens evil.example" in raised(text="", html=link)["misleading_link"]


def test_a_preview_line_is_read_across_its_tags():
    assert "secret" in read(email(html="<div hidden>se<b>cret</b></div><p>Hi")).words


def test_alt_text_can_be_part_of_a_site_and_an_icon_is_not():
    for text in ("<img alt=acme>.example", "acme<img alt=.>example"):
        assert "misleading_link" in raised(text="", html=f"<a href=https://evil.example/>{text}</a>")
    assert raised(text="", html="<a href=https://acme.example/><img alt=Globe>acme.example</a>") == {}


def test_the_lines_of_a_linked_card_do_not_make_a_site():
    card = "<table><tr><td><p>Ends soon.</p><p>SHOP</p><tr><td>Look.<tr><td>SHOP</table>"
    assert raised(text="", html=f"<a href=https://shop.example/>{card}</a>") == {}


@pytest.mark.parametrize(
    "css",
    [
        *(r'p{font-family:"\d801"}', r'p::after{content:"\00DFFF"}', r"\d801{color:red}", r'p{x:"\d801"}'),
        *(
            r"p{background:url(\d801)}",
            r"p{\d801:a}",
            "p:hover{letter-spacing:-1px}",
            "p{color:color()}",
            "p{color:rgb(" + "9" * 400 + ",0,0)}",
        ),
    ],
    ids=lambda css: css[:30],
)
def test_faulty_css_is_read_and_previewed(css):
    action = email(html=f"<style>{css}</style><p>All green.")
    assert read(action).whole and b"All green." in preview(action).encode()
    assert b"all green." in read(action).words.encode()


def test_a_no_break_space_is_no_space_in_css():
    assert "color:\xa0 #fff" in preview(email(html="<p style='color:\xa0#fff'>a"))
    assert "unchecked" in raised(text="", html="<p style='display:\xa0var(--b,none)'>a")
