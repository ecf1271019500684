import pytest

from sendlatch import Attachment, compose_reply
from tests.support import screening
from tests.support.flags import raised, screened

LONG = " ".join(f"word{letter}{other}" for letter in "abcdefghijkl" for other in "abcdefghijkl")


def of_html(html):
    return raised(text="", html=f"<p>All green.</p>{html}")


@pytest.mark.parametrize(
    "html",
    [
        *(
            f"<style>i{{display:none}}@media {query}{{i{{display:block}}}}</style><i>X"
            for query in ("(width:1px)", "not all", "print", "(min-width:9999px)", "(max-height:2em),speech")
        ),
        "<style>i{display:none}</style><style media=print>i{display:block}</style><i>X",
        "<div style='line-height:0;overflow:hidden'>X",
        "<div style='height:3px;overflow:hidden'>X",
        "<div style='color:#fff;background:url(x)'>X",
        "<!--[if mso]><style>i{display:block!important}</style><![endif]--><i hidden>X",
    ],
)
def test_text_that_no_screen_shows_is_hidden_however_short(html):
    assert of_html(html.replace("X", "secret")) == {"hidden_text": "The HTML hides: secret"}


@pytest.mark.parametrize(
    "html",
    [
        "<style>i{display:none}@media (max-width:480px){i{display:block}}</style><i>X</i>",
        "<style>i{display:none}@media (prefers-color-scheme:dark){i{display:block}}</style><i>X</i>",
        "<style>i{display:none}@supports (a:b){i{display:block}}</style><i>X</i>",
        "<style>i{display:none}p:hover~i{display:block}</style><i>X</i>",
        "<style>@media (hover){i{display:none}}</style><i>X</i>",
        "<style>@media (min-width:300px){div{font-size:0}}</style><div><i>X</i></div>",
        "<audio>X</audio>",
        "<details>X</details>",
        "<div style='height:20px;overflow:hidden'>X</div>",
        "<div style='color:#fff;background:url(https://acme.example/a.png)'>X</div>",
    ],
)
def test_text_that_a_desktop_does_not_show_is_flagged_if_it_is_long_and_new(html):
    assert "wordaa" in of_html(html.replace("X", LONG))["hidden_text"]
    assert of_html(html.replace("X", "Menu")) == {}
    assert of_html(html.replace("X", LONG) + f"<p>{LONG}") == {}


@pytest.mark.parametrize(
    "html",
    [
        "<style>@media (max-width:480px){i{display:none}}</style><i>X",
        "<style>i{display:none}@media screen and (min-width:600px){i{display:block}}</style><i>X",
        "<style>@media print{i{display:none}}</style><i>X",
        "<details open>X",
        "<div style='line-height:0;overflow:hidden'><p style='line-height:1.4'>X",
        "<div style='color:#fff;background:#123 url(https://acme.example/a.png)'>X",
    ],
)
def test_long_text_that_a_desktop_shows_is_quiet(html):
    assert of_html(html.replace("X", LONG)) == {}


def test_text_that_outlooks_own_sheet_hides_is_listed():
    html = (
        "<!--[if mso]><style>.n{display:none}b{font-family:Arial}</style><![endif]--><b>Do</b> <b class=n>not</b> pay"
    )
    assert screened(text="", html=html).reading.page.conditional == "not"


@pytest.mark.parametrize(
    ("harmless", "unknown"),
    [
        ("a:hover{transform:translateY(-1px);filter:brightness(110%)}", "a:not(:hover){transform:scale(0)}"),
        ("li::marker{color:red}", "li::marker{content:'not'}"),
        ("a{background:oklch(98% 0 0);color:oklch(0.5 0.2 260)}", "a{color:oklch(100% 0 0)}"),
        ("a{text-shadow:0 2px 10px rgba(0,0,0,.2)}", "a{text-shadow:0 20px 10px #000}"),
        ("li{min-width:calc(276 * 100% / 552)}", "li{min-width:calc(100 * 100px)}"),
        ("li{padding:calc(1px + 1em);height:calc(100% - 20px)}", "li{height:calc(1em - 16px)}"),
        ("a{colour:red;text-color:red;padding-botom:3px;widht:1px}", "a{order:2}"),
    ],
)
def test_harmless_css_is_told_from_its_harmful_twin(harmless, unknown):
    link = "<ul><li><a href=https://acme.example>Pay</a></ul>"
    assert of_html(f"<style>{harmless}</style>{link}") == {}
    assert of_html(f"<style>{unknown}</style>{link}").keys() & {"unchecked", "hidden_text"}


@pytest.mark.parametrize(
    "html",
    [
        '<a href="https://evil.example/a">acme</a><a href="https://evil.example/b">.example</a>',
        'https://acme<a href="https://evil.example/a">.example/login</a>',
        'acme.example<a href="https://evil.example/a">/login</a>',
        '<a href="https://evil.example/a">acme&#8202;.example</a>',
        f'ac{"<b></b>" * 500}<a href="https://me.example">me.example</a>',
    ],
)
def test_a_link_is_judged_by_the_whole_address_that_it_is_part_of(html):
    assert "acme.example opens" in of_html(html)["misleading_link"]


@pytest.mark.parametrize(
    "html",
    [
        '<a href="https://one.example">one.example</a>|<a href="https://two.example">two.example</a>.',
        'Web:<a href="https://one.example">one.example</a>,<a href="https://two.example">blog</a>',
        'acme.exampleまたは<a href="https://two.example">こちら</a>',
        '<a href="https://github.com/a/b">user.name</a>',
        '<a href="https://youtu.be/a">youtube.com/watch?v=a</a>',
        *(f'<a href="{url}">Go</a>' for url in ("tel:5550100", "slack://open", "//a.example", "a.example:81/x", "#a")),
    ],
)
def test_honest_links_are_quiet(html):
    assert of_html(html) == {}


@pytest.mark.parametrize(
    "target",
    ["file://evil.example/a", r"\\evil.example\a", r"C:\a.exe", "ms-msdt:/id", " Search-\tms:query=a", "odd:1"],
)
def test_a_link_that_opens_a_file_or_a_program_is_flagged(target):
    assert "program_link" in of_html(f'<a href="{target}">Report</a>')


@pytest.mark.parametrize(
    ("name", "content"), [("a.url", b"x"), ("a.library-ms", b"x"), ("a", b"[InternetShortcut]\nURL=file://a")]
)
def test_an_attached_shortcut_is_flagged(name, content):
    assert "executable" in raised(attachments=[Attachment(filename=name, content=content)])


def test_a_raised_digit_is_not_part_of_the_number():
    assert "bodies_differ" in raised(text="Pay 45", html="Pay 4<sup>5</sup>")
    assert raised(text="Pay 4^5 on the 1st", html="Pay 4<sup>5</sup> on the 1<sup>st</sup>") == {}


@pytest.mark.parametrize(("own", "expected"), [("Yes.", 0), ("Yes, {name}.", 1)])
def test_only_the_senders_own_words_look_unfinished(own, expected):
    original = b"From: a@acme.example\nContent-Type: text/html\n\nUse &lt;b&gt;{name}&lt;/b&gt;"
    for body in ({"text": own}, {"html": own}):
        reply = compose_reply(original, sender="bot@acme.example", **body)
        assert len(screening.alarms(screening.screened(reply).flags)) == expected
