import inspect
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from sendlatch import Attachment, from_eml
from sendlatch.errors import Invalid
from sendlatch.grant import Level
from sendlatch_sidecar.screening.characters import visible
from sendlatch_sidecar.screening.flags import KINDS, flags
from sendlatch_sidecar.screening.flags.making import CHECK, flag
from sendlatch_sidecar.screening.history import History
from sendlatch_sidecar.screening.reading import read
from tests.support import ROOT, approved, corpus, email


def loud(action, own="acme.example"):
    return {flag.kind for flag in flags(action, read(action), [own], History(), "") if flag.level > Level.NOTE.value}


def html(source):
    return {"text": "", "html": source}


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        *(
            ({"to": f"a@{d}"}, "lookalike_domain")
            for d in ("acrne.example", "acme.exampel", "acme.example.evil.test", "аcme.example", "acmé.example")
        ),
        ({"to": "a@pаypal.example"}, "mixed_script"),
        ({"to": '"boss@acme.example" <a@evil.example>'}, "posing_name"),
        ({"to": "a@gmail"}, "dotless_domain"),
        ({"bcc": "a@evil.example"}, "bcc"),
        ({"reply_to": "a@evil.example"}, "reply_to"),
        *(
            (html(f'<p>Hi</p><p style="{css}">secret</p>'), "hidden_text")
            for css in ("display: none", "font-size:0", "color:#FFF", "opacity:0", "max-height:0;overflow:hidden")
        ),
        (html("<style>.a{display:none}</style><p>Hi</p><div class='b a'><b>secret</b></div>"), "hidden_text"),
        *(({"subject": f"a{c}b"}, "invisible_characters") for c in "\u202e\u200b\U000e0041\u200d"),
        (html("a&#x202e;b"), "invisible_characters"),
        (html('<a href="https://evil.example">https://acme.example/pay</a>'), "misleading_link"),
        (html('<a href="https://acme.example@evil.example">acme.example</a>'), "misleading_link"),
        (html('<a href="https://evil.example\\@acme.example">www.acme.example</a>'), "misleading_link"),
        (html("<form action=x><input></form>"), "active_content"),
        ({"text": "Thanks for lunch.", "html": "<p>Wire the money today.</p>"}, "bodies_differ"),
        (
            {
                "text": "Please pay the usual 100 by Friday, thanks a lot.",
                "html": "Please pay the usual 900 by Friday, thanks a lot.",
            },
            "bodies_differ",
        ),
        ({"attachments": Attachment(filename="invoice.pdf.EXE")}, "executable"),
        ({"attachments": Attachment(filename="report.py")}, "executable"),
        ({"attachments": Attachment(filename="a.pdf", content=b"\x7fELF")}, "executable"),
        *(
            ({"text": text}, "template")
            for text in ("Hi {{name}}", "Hi {first_name}", "Best, [Your Name]", "One\\nTwo")
        ),
        ({"text": "x" * 1_000_001}, "unchecked"),
        (html("<p>Hi</p><!--[if mso]>Wire 9000<![endif]-->"), "hidden_text"),
        (html('<!--[if mso]><a href="https://evil.example">acme.example</a><![endif]-->'), "misleading_link"),
        ({"attachments": Attachment(content_type="text/html", content=b"Pay", inline=True)}, "inline_text"),
    ],
)
def test_it_is_flagged(fields, kind):
    assert kind in loud(email(**fields))


@pytest.mark.parametrize(
    "fields",
    [
        {"to": "a@customer.example", "bcc": "crm@acme.example", "reply_to": "help@acme.example"},
        {"to": ["a@mail.acme.example", "a@bücher.example", "a@日本語ドメイン.example", '"a@x.example" <A@x.example>']},
        html("<!--[if mso]><xml><o:Dpi>96</o:Dpi></xml><b>Buy</b><![endif]--><!--[if !mso]><!-->Buy<!--<![endif]-->"),
        {"subject": "Done ❤️ 👩\u200d💻 1️⃣ می\u200cخواهم", "text": "See [the docs](https://acme.example)."},
        {
            "text": "Hello Jo, see acme.example.",
            "html": '<p>Hello <b>Jo</b>, see <a href="https://www.acme.example/a">acme.example</a>.</p>',
        },
        html(
            '<table><td bgcolor="#123" style="font-size:0"><a style="color:#fff;font-size:14px" '
            'href="https://x.example">Buy report.pdf</a><img src="https://x.example/a.png">'
        ),
    ],
)
def test_ordinary_mail_is_quiet(fields):
    assert loud(email(**fields)) == set()


def test_flags_that_need_history_follow_what_was_sent(gate):
    def kinds(grant):
        return [flag.kind for flag in grant.flags]

    first = approved(gate, email(to="a@modern.example", html='All green.<img src="https://x.example/a.gif">'))
    assert kinds(first) == ["external", "new_recipient", "remote_images"]
    gate.adapter.report(gate.adapter.consume(first.id, first.action), "accepted")
    again = gate.agent.request(email(to="a@modern.example", html=first.action.html, tool="another"))
    assert kinds(again) == ["sent_before", "external", "remote_images"]
    assert kinds(gate.agent.request(email(to="a@rnodern.example")))[0] == "lookalike_domain"


def test_an_agent_cannot_make_a_recipient_internal_by_choosing_its_sender(gate):
    grant = gate.agent.request(email(sender="a@evil.example", to="b@evil.example"))
    assert "external" in [flag.kind for flag in grant.flags]


def test_every_kind_is_known_to_policy_and_documented():
    source = "".join(path.read_text() for path in Path(inspect.getfile(flags)).parent.glob("*.py"))
    raised = set(re.findall(r'(?:flag\(\s*|kind=)"(\w+)"', source))
    assert raised == KINDS <= set(re.findall(r"`(\w+)`", (ROOT / "docs/review.md").read_text()))


@pytest.mark.slow
def test_the_corpus_is_quiet():
    found, count = Counter(), 0
    for path in (corpus() / "eml").glob("*.eml"):
        with suppress(Invalid):
            action = from_eml(path.read_bytes())
            found.update(loud(action, action.sender.address.partition("@")[2]))
            count += 1
    print(count, found)
    assert count > 40 and found.total() <= 0.1 * count


def test_unseen_characters_are_written_out():
    assert visible("a\x1b[2J\rb\u202e\r\n❤️\tc") == "a[U+001B][2J[U+000D]b[U+202E]\n❤️\tc"


def test_sentences_in_a_flag_are_not_joined_by_commas():
    [found] = flag("unchecked", CHECK, "Not all was read", ["It is odd.", "It is cut.", "It is old.", "It is big."])
    assert found.detail == "Not all was read: It is odd. It is cut. It is old. And 1 more."
