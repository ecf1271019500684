import time

import pytest

from sendlatch._message.html import Page
from sendlatch_sidecar.screening.flags import flags
from sendlatch_sidecar.screening.history import History
from sendlatch_sidecar.screening.parts.content import Content
from sendlatch_sidecar.screening.reading import Part, Reading
from tests.support import email
from tests.support.flags import raised

PATCH = """Please review.

diff --git a/a.html b/a.html
--- a/a.html
+++ b/a.html
@@ -1,3 +1,3 @@
 <div>

-<p>Hi {name} &amp; co</p>
+<p>Hi {{ name }}\\n</p>
"""


@pytest.mark.parametrize("field", ["text", "subject"])
@pytest.mark.parametrize(
    "text",
    [
        *("<p>Hi Ana</p>", "Hi<br>Ana", "Hi<BR />Ana", 'See <a href="x">this', "<![CDATA[Hi]]>", "Hi</response>"),
        *("It&#39;s here", "It&#x27;s", "Q&amp;A", "a&nbsp;b", "caf\\u00e9", "caf\\xc3\\xa9", "One\\r\\nTwo"),
        *("[Sender Name]", "[Company Name, LLC]", "[NAME]", "[insert a date]", "[first_name]", "[Recipient's Name]"),
        *(
            "Hi {FirstName},",
            "Hi {First Name}",
            "Hi ${user.name}",
            "Hi %FIRSTNAME%",
            "Hi <Your Name>",
            "Hi «FirstName»",
        ),
        *("Hi <%= name %>", "Hi *|FNAME|*", "Hi [object Object]", "Go to https://acme.example/reset/{token}"),
    ],
)
def test_what_a_program_left_behind_is_flagged(field, text):
    assert "template" in raised(**{field: text})


@pytest.mark.parametrize(
    "text", [PATCH + "\nBest,\n[Your Name]", "Hi,\n    Dear {name},\n    <b>Pay</b>", "`a` {name}"]
)
def test_code_excuses_only_itself(text):
    assert "template" in raised(text=text)


@pytest.mark.parametrize(
    "text",
    [
        PATCH,
        "Try:\n```html\n<p>{{ name }} &amp;</p>\n```\nThanks",
        "Try this:\n\n    <div>\n      <br>\n    </div>\n\nThanks",
        'It fails at\nprint(f"Hi {name}\\n")\nand\nconst a = <div>{user}</div>;',
        *(
            "Use `<br>` or `{name}`.",
            "The <br> tag is fine.",
            "Ana <a@b.example> wrote",
            "See <https://acme.example/a>",
        ),
        *(
            "As shown [1].",
            "[EXTERNAL] Hi",
            "[Customer Portal] Down",
            "[Last call]",
            "[Save the date]",
            "[image: logo]",
        ),
        *("[Link](https://acme.example)", "row[name]", "AT&T; R&D; a < b > c", "List<String>", "I <3 it", "{1, 2}"),
        *("Open C:\\new\\notes.txt", "GET /users/{user_id}", "https://acme.example/caf%C3%A9%20a?b=1&copy=2", "5%-10%"),
        *("«Bonjour»", '{"a": 1}', "\\begin{document}"),
    ],
)
def test_code_and_ordinary_brackets_are_quiet(text):
    assert raised(text=text) == {}


@pytest.mark.parametrize(
    "text",
    [
        "Donau\xaddampf\xadschiff",
        "שלום\u200f Acme\u200e 12",
        "مرحبا \u2066Acme\u2069 \u061c12",
        "สวัสดี\u200bครับ",
        "\ufeffHello",
        "葛\U000e0100城",
        "Your order" + "\u200c\xa0" * 50 + "\u034f \u200c \ufeff " * 50,
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_unseen_characters_of_ordinary_writing_are_quiet(text):
    assert raised(text=text) == {}


@pytest.mark.parametrize(
    "text",
    [
        "pay\u200cpal",
        "1\xad000",
        "שלום\nab\u200f12",
        "שלום \u202e123",
        "a " + "\u200b\u200c" * 9,
        "葛" + "\U000e0100" * 2,
    ],
)
def test_the_same_characters_elsewhere_are_flagged(text):
    assert "invisible_characters" in raised(text=text)


def test_a_padded_preview_line_is_quiet():
    reading = Reading("", "", Page(shown="Hi", preview_line="Your order" + "\u200c" * 90), True)
    assert "invisible_characters" not in [flag.kind for flag in flags(email(), reading, [], History(), "")]


def test_an_attached_email_is_screened_as_the_body_is():
    inner = Reading("Hi {name}\u202e", "Pay $45 at https://acrne.example", Page(shown="Pay $95"), True)
    reading = Reading("", "See below.", Page(), True, [Part(Content("a.eml"), inner)])
    kinds = {flag.kind for flag in flags(email(), reading, ["acme.example"], History(), "")}
    assert kinds == {"template", "invisible_characters", "lookalike_domain", "bodies_differ"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece",
    [
        "1",
        "1 ",
        "11 ",
        "1,",
        "a 1 ",
        "1. \n",
        "a.",
        "a.b@",
        "a.se ",
        "é.",
        "[a ",
        "<a b=",
        "`",
        "```\n",
        " ",
        "\n",
        ":\n",
        "\\",
        "%a",
        "'",
        "-",
    ],
)
def test_repetition_takes_time_in_proportion(piece):
    def cost(size):
        body = piece * (size // len(piece))
        started = time.process_time()
        raised(
            text=f"{{name}} <b> 7 {body}x",
            html=f'<a href="https://{body.replace("<", "")}">8 {body.replace("<", "")}</a>',
        )
        return time.process_time() - started

    assert cost(100_000) < 30 * cost(10_000) + 0.2


@pytest.mark.parametrize("key", ["<Enter>", "[Enter]", "<Insert>", "[Enter key]", "[Enterprise]", "<Ctrl>+<Enter>"])
def test_the_name_of_a_key_is_not_a_blank(key):
    assert raised(text=f"Press {key} to go on.") == {}
    assert "template" in raised(text=f"Press {key} and <enter your name>.")


def test_an_unseen_character_in_a_header_is_flagged():
    assert "header List-Id" in raised(headers={"List-Id": "News\u202e <l.acme.example>"})["invisible_characters"]
