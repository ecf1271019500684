import random
import re
import subprocess
import sys
import time
from html import unescape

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


def as_read(html):
    return unescape(re.sub("<[^>]*>", "", html)).replace("\xa0", " ").removesuffix("\n")


@pytest.mark.parametrize(
    "text",
    [
        "a*b and c*d, 2*3*4 = 24, 2**3**4, (a+b)*(c+d)*2",
        "SELECT COUNT(*), SUM(*) and *args with a*b",
        "src/*/*.py, **/*.js, src/**/x, *.txt and tmp*",
        "j***n@x.example, a***b@y.example, ****1234 and ****",
        "snake_case_name, __init__.py, _a_@x.example and https://x.example/_a_/*b*",
        r"C:\Users\_me\*.txt",
        "\\\\server\\share\\.git and D:\\\nnext",
        r"^\d+\.\d+$",
        "don`t and won`t",
        "rows[0](1), handlers[0]() and <std::vector>",
        "Write &amp; or &copy;",
        "2024. A good year\n\n007. Bond\n\n42.",
        "#1 priority\n# of seats: 5\n# 5 is late\n## Then press #",
        "    indented\n  less so\nnot at all",
        ">= 3 seats\n> 100 seats: 10% off",
        "+ 44 20 7946\n+ VAT",
        "* Terms apply",
        "* * * * * backup.sh",
        "~~~~~~ News\nToday",
        "```sh\nnever closed\n-- \nAcme",
    ],
)
def test_plain_text_that_only_looks_like_markdown_is_read_as_it_was_written(text):
    html = markdown.render(text)
    assert as_read(html) == text.replace("\n\n", "\n").replace("-- \n", "--\n")
    assert markdown.plain_text(text, html) == text


def test_a_list_keeps_its_numbers_and_the_line_under_a_list_or_a_quote_is_no_part_of_it():
    assert markdown.render("3. March\n7. July\nBest") == (
        '<ol start="3">\n<li>March</li>\n<li value="7">July</li>\n</ol>\n<p>Best</p>\n'
    )
    assert markdown.render("> Free?\nNo.").endswith("</blockquote>\n<p>No.</p>\n")


@pytest.mark.parametrize("text", ["| a |\n|---|\n| 1 | kept |", "> " * 30 + "kept", "1. " * 30 + "kept"])
def test_no_word_is_lost_to_a_wide_row_or_deep_nesting(text):
    assert "kept" in markdown.render(text)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("**Hi** _Ann_, non-**refundable**, **$5**/month, `ls`", "Hi Ann, non-refundable, $5/month, ls"),
        ("# News\n* One\n* Two\n  1) Deep\n\nBob\n-- \n*Acme*", "News\n\n- One\n- Two\n  1. Deep\n\nBob\n-- \nAcme"),
        ("[Pay](https://a.example/?a=1&b=2) <hi@a.example>", "Pay <https://a.example/?a=1&b=2> hi@a.example"),
        ("~~$20~~ **$15** \\*each\\* ![Logo](cid:logo)", "~~$20~~ $15 *each* [image: Logo]"),
        ("| Item | Qty |\n|:--|--:|\n| **Tea** | 2 |", "Item | Qty\nTea | 2"),
        ("```sh\n  rm *a*\n```\n\n    **Indented**", "  rm *a*\n\n    Indented"),
        ("**No.**\n\nAnn wrote:\n> **Why**\n>\n>  it's", "No.\n\nAnn wrote:\n> **Why**\n>\n>  it's"),
    ],
)
def test_the_plain_text_of_markdown_has_its_words_and_links_without_its_marks(source, text):
    html = markdown.render(source)
    assert markdown.plain_text(source, html) == text
    assert markdown.render(markdown.source_of(text, html)) == html


@pytest.mark.parametrize("source", ORDINARY, ids=range(len(ORDINARY)))
def test_the_plain_text_of_ordinary_markdown_raises_no_flag_and_leads_back_to_its_markdown(source):
    html = markdown.render(source)
    text = markdown.plain_text(source, html)
    assert alarms(screened(email(text=text, html=html)).flags) == []
    assert markdown.render(markdown.source_of(text, html)) == html


@pytest.mark.parametrize(
    "html",
    ["<p><strong>Pay</strong> 9</p>\n", "<p><b>Pay</b> 5</p>\n", "</p>Pay 5", "<em>" * 2000 + "Pay 5", "<p>Pay 5</p>"],
    ids=["other words", "another tag", "badly nested", "deep", "not to the byte"],
)
def test_bodies_that_no_markdown_gives_have_no_source(html):
    assert markdown.source_of("Pay 5", html) is None


def test_whatever_the_marks_every_word_reaches_both_bodies():
    marks = [
        "*",
        "**",
        "_",
        "`",
        "\n```\n",
        "\n",
        "\n\n",
        " ",
        "    ",
        "\n- ",
        "\n1. ",
        "\n> ",
        "\n# ",
        "|",
        "\n|-|-|\n",
    ]
    marks += ["\\", "[", "]", "](https://a.example)", "~~", "<", "&"]
    choose = random.Random(1).choices
    for _ in range(100):
        source = "".join(f"{''.join(choose(marks, k=2))}w{number}x" for number in range(12))
        html = markdown.render(source)
        for body in (as_read(html), markdown.plain_text(source, html)):
            assert re.findall(r"w\d+x", body) == re.findall(r"w\d+x", source), source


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
    table = "|a" * 80 + "|\n" + "|-" * 80 + "|\n" + "a|\n" * 80 + "\n"
    with pytest.raises(LimitExceeded, match="leave out thousands of cells"):
        compose(markdown=table)
    assert markdown.source_of(table, "<p>Hi</p>") is None
    assert compose(markdown="|a|b|c|\n|-|-|-|\n" + "a|\n" * 50).html.count("<td>") == 150


@pytest.mark.slow
def test_such_tables_are_refused_before_all_are_read():
    tables = ("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "a|\n" * 250 + "\n") * 25
    started = time.process_time()
    assert markdown.source_of(tables, "<p>Hi</p>") is None
    assert time.process_time() - started < 5  # Rendering them takes 25 s and 1.7 GB.


def test_a_reply_in_markdown_quotes_only_the_words_of_the_original_and_is_still_edited_once():
    original = b'From: "*Ann*" <ann@x.example>\r\nSubject: Hi\r\n\r\n**No**\r![t](https://t.example/p.png)\r\n'
    reply = compose_reply(original, markdown="- **Yes**")
    assert "<li><strong>Yes</strong></li>" in reply.html and "<p>*Ann* wrote:</p>" in reply.html
    assert "**No**" in reply.html and "<img" not in reply.html
    assert markdown.source_of(reply.text, reply.html) == reply.text


def test_without_the_library_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "markdown_it", None)
    markdown._parser.cache_clear()
    with pytest.raises(NotConfigured, match=r"\.\[markdown\]"):
        compose(markdown="Hi")


@pytest.mark.slow
def test_the_library_is_loaded_only_when_it_is_used():
    script = "import sendlatch, sys; sendlatch.compose(text='Hi'); assert 'markdown_it' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
