import subprocess
import sys
import time

import pytest

from sendlatch import compose, compose_reply
from sendlatch._message import markdown
from sendlatch.errors import Invalid, LimitExceeded, NotConfigured
from tests.support import email
from tests.support.screening import alarms, screened

ORDINARY = [
    "**Hi** Ann,\n\nThanks for _your_ order.\nBest,\nBob\n-- \nAcme Ltd",
    "# Update\n\n1. First\n1. Second\n1. Third\n\n- a thing\n- another\n  - nested\n\n7) seven\n8) eight",
    "See [the invoice](https://acme.example/i/12?x=1&y=2), <https://acme.example/help> or [call](tel:+123456789).",
    "| Item | Qty | Price |\n|:--|--:|--:|\n| Tea | 2 | €4.50 |\n| **Total** | | €9.00 |",
    "Run `pip install x` then\n\n```python\nprint(1 < 2)\n```\n\n---\n\n~~$20~~ $15 only, for AT&T.",
    "> You asked for it.\n\n![Our logo](https://acme.example/logo.png)",
    "**Total:** $1,200.50 (**10%** off), due *March 3*. **重要**です。",
    "**https://acme.example/x**, _https://acme.example/y_, `https://acme.example/z` and [a](https://acme.example/b)",
    "[https://acme.example/p](https://acme.example/p) and [the guide](https://acme.example/wiki/Foo_(bar))",
    "[https://acme.example](https://acme.example), `https://acme.example` and _https://acme.example_",
    "Write to [help@acme.example](mailto:help@acme.example) or <sales@acme.example>.",
]


def test_markdown_is_the_text_and_its_rendering_is_the_html():
    action = compose(markdown="**Hi** Ann,\nthanks.\n-- \nBob")
    assert action.text == "**Hi** Ann,\nthanks.\n-- \nBob"
    assert action.html == "<p><strong>Hi</strong> Ann,<br>\nthanks.<br>\n--<br>\nBob</p>\n"


def test_raw_html_and_script_links_stay_text_and_no_line_vanishes():
    html = compose(markdown='<script>x</script> <img src="a">\n\n[go](javascript:alert(1))\n\n[Name]: Ann').html
    assert "&lt;script&gt;x&lt;/script&gt; &lt;img" in html and "href" not in html and "[Name]: Ann" in html


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_markdown_raises_no_flag(text):
    assert alarms(screened(email(text="", markdown=text)).flags) == []


def test_a_markdown_link_that_names_another_site_is_still_flagged():
    flags = screened(email(text="", markdown="[https://acme.example](https://elsewhere.example)")).flags
    assert "misleading_link" in [flag.kind for flag in flags]


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        ({"markdown": "a", "text": "b"}, Invalid, "gives both bodies"),
        ({"markdown": "a", "html": "b"}, Invalid, "gives both bodies"),
        ({"markdown": b"a"}, Invalid, "markdown: expected a string"),
        ({"markdown": "\ud800"}, Invalid, "lone surrogate"),
        ({"markdown": "a" * 100_001}, LimitExceeded, "100,000 characters"),
    ],
)
def test_bad_markdown_is_refused_with_its_cause(fields, error, cause):
    with pytest.raises(error, match=cause):
        compose(**fields)


def test_a_short_text_cannot_make_millions_of_table_cells():
    table = "|a" * 80 + "|\n" + "|-" * 80 + "|\n" + "a\n" * 80 + "\n"
    with pytest.raises(LimitExceeded, match="leave out thousands of cells"):
        compose(markdown=table)
    assert not markdown.is_rendering(table, "<p>Hi</p>")
    assert compose(markdown="|a|b|c|\n|-|-|-|\n" + "a\n" * 50).html.count("<td>") == 150


@pytest.mark.slow
def test_such_tables_are_refused_before_all_are_read():
    tables = ("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "a\n" * 250 + "\n") * 25
    started = time.process_time()
    assert not markdown.is_rendering(tables, "<p>Hi</p>")
    assert time.process_time() - started < 5  # Rendering them takes 25 s and 1.7 GB.


def test_a_reply_in_markdown_quotes_only_the_words_of_the_original_and_is_still_edited_once():
    original = b'From: "*Ann*" <ann@x.example>\r\nSubject: Hi\r\n\r\n**No**\r![t](https://t.example/p.png)\r\n'
    reply = compose_reply(original, markdown="- **Yes**")
    assert "<li><strong>Yes</strong></li>" in reply.html and "<p>*Ann* wrote:</p>" in reply.html
    assert "**No**" in reply.html and "<img" not in reply.html
    assert markdown.is_rendering(reply.text, reply.html)


def test_without_the_library_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "markdown_it", None)
    markdown._parser.cache_clear()
    with pytest.raises(NotConfigured, match=r"\.\[markdown\]"):
        compose(markdown="Hi")


@pytest.mark.slow
def test_the_library_is_loaded_only_when_it_is_used():
    script = "import sendlatch, sys; sendlatch.compose(text='Hi'); assert 'markdown_it' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
