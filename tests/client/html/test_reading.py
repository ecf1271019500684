import sys

import pytest

from sendlatch import compose_reply
from sendlatch._message import html as package
from sendlatch._message.html import Link, declarations, read
from sendlatch.errors import Invalid, NotConfigured

X = 'Wire it <a href="https://evil.example">acme.example</a>'


def after_greeting(html):
    return read("<p>All green.</p>" + html)


@pytest.mark.parametrize(
    "around",
    [
        "<!-->X<!-- -->",
        "<!-- a --!>X<!-- -->",
        "<![CDATA[ >X]]>",
        "<svg><style><p>X</p></style></svg>",
        "<math><style><p>X</p></style></math>",
        "<style></style x>X<style></style>",
        "<noscript>X</noscript>",
        "<table hidden>X</table>",
        "<details>X</details>",
        "<style>p{display:block}</style><p hidden>X",
        "<div style=color:#fff><table><td>X</table></div>",
        "<!--[if !mso]><!-->X<!--<![endif]-->",
    ],
)
def test_what_a_browser_shows_is_shown(around):
    page = after_greeting(around.replace("X", X))
    assert "Wire it acme.example" in page.shown
    assert (page.links, page.hidden, page.unaccounted) == ([Link("acme.example", "https://evil.example")], "", [])


@pytest.mark.parametrize(
    "html",
    [
        "<img alt=secret>",
        "<p title=secret>",
        "<input value=secret>",
        "<textarea>secret",
        "<plaintext><!-- secret -->",
        "<select><option label=secret>",
        r"<style>p::after{content:' s\65 cret'}</style>",
        "sec<img alt=x>ret",
        "<style>@media (max-width:480px){i{display:none}}</style>sec<i>x</i>ret",
    ],
)
def test_words_outside_plain_text_are_shown(html):
    assert "secret" in after_greeting(html).shown.split()


@pytest.mark.parametrize(
    "html",
    [
        "<template>secret</template>",
        "<p style='color:#fdfdfd'>secret",
        "<p style='--a:none;display:var(--a)'>secret",
        r"<p style='\64 isplay:/**/NONE'>secret",
        "<table bgcolor=fff><td>secret",
        "<style>html{font-size:1px}p{font-size:16px}i{font-size:1rem}</style><i>secret",
        "<style>p~div>b:nth-child(2){opacity:0}</style><div><b></b><b>secret",
        "<!--[if mso]>secret<![endif]-->",
        "<!--[if mso]><v:shape><v:textpath on=t string=secret /></v:shape><![endif]-->",
        "<!--[if mso]><xml></xml >secret<![endif]-->",
    ],
)
def test_what_no_browser_shows_is_hidden(html):
    page = after_greeting(html)
    assert (page.shown, page.hidden) == ("All green.", "secret")


@pytest.mark.parametrize(
    "css",
    [
        "@media (min-width:1px){i{display:none}}",
        "i{display:none}@media (max-width:480px){i{display:block}}",
        "i{display:none}body:hover i{display:block}",
        "i{color:#fff}@media (prefers-color-scheme:dark){i{background:#000}}",
        "i{color:#fff;background:url(https://acme.example/a.png)}",
    ],
)
def test_what_only_some_screens_show_is_listed_and_is_not_hidden(css):
    page = after_greeting(f"<style>{css}</style><i>Menu</i>")
    assert (page.shown, page.conditional, page.hidden, page.unaccounted) == ("All green.\nMenu", "Menu", "", [])


def test_a_dark_mode_that_stays_legible_lists_nothing():
    css = "@media (prefers-color-scheme:dark){body{background:#111}p{color:#eee}}"
    assert after_greeting(f"<style>{css}</style>").conditional == ""


@pytest.mark.parametrize(
    "html",
    [
        '<b title="<xml>">secret<b title="</xml>">',
        '<b title="<xml>">secret</xml>">',
        "<style>/*<xml>*/</style>secret<style>/*</xml>*/</style>",
    ],
)
def test_text_that_only_seems_to_be_in_offices_settings_is_read(html):
    assert "secret" in after_greeting(f"<!--[if mso]>{html}<![endif]-->").hidden


def test_offices_settings_are_not_text():
    styles = '<w:LsdException Locked="false" Name="Normal"/>' * 400
    settings = f"<noscript><xml>\n<o:PixelsPerInch>96</o:PixelsPerInch>{styles}</xml></noscript>"
    assert after_greeting(f"<!--[if mso]>{settings}<![endif]-->") == after_greeting("")


@pytest.mark.parametrize(
    "css",
    [
        "p{-qt-block-indent:0;-en-clipboard:true;-yandex-p:calc(2px - 3%)}",
        r"v\:*{behavior:url(#default#VML)}",
        "p{border-inline-start:1px solid #ccc;grid-gap:8px;text-overflow:ellipsis}",
    ],
)
def test_css_that_cannot_disturb_text_is_not_named(css):
    assert after_greeting(f"<style>{css}</style>").unaccounted == []


@pytest.mark.parametrize(
    "skipped",
    [
        "<!--[if !mso]><!-->not<!--<![endif]-->",
        "<!--[if !mso]><!-- --><b>not</b><!--<![endif]-->",
        "<![if !mso]><![if !vml]><![endif]>not<![endif]>",
    ],
)
def test_what_outlook_skips_is_listed(skipped):
    page = read(f"<!--[if mso]><br><![endif]-->Do {skipped} pay")
    assert (page.prose, page.conditional, page.hidden) == ("Do not pay", "not", "")


def test_outlooks_rearranging_of_the_same_words_is_listed():
    assert read("<p>Do not pay</p><!--[if mso]>Do pay<![endif]-->").conditional == "Do pay"


@pytest.mark.parametrize(
    ("html", "name"),
    [
        ("<p style='transform:scale(0)'>a", "transform: scale(0)"),
        ("<div style='position:fixed;background:#fff'>", "position: fixed"),
        ("<div style='margin-top:-8px'></div>" * 3, "a negative margin"),
        ("<style>p:has(b){display:none}</style>", "the selector p:has(b)"),
        ("<style>p::after{content:attr(id)}</style>", "content: attr(id)"),
        ("<style>@layer a{p{display:none}}</style>", "@layer"),
        ("<link rel=stylesheet href=https://a.example/a.css>", "the style sheet https://a.example/a.css"),
        ("<svg><text>a</text></svg>", "text in <svg>"),
        ("<img src='data:image/svg+xml,%3Ctext%3Ea'>", "text in an SVG image"),
        ("<bdo dir=rtl>0084</bdo>", "<bdo>"),
        ("<v:textpath string=a>", "<v:textpath>"),
        ("<p style='text-overflow:\"a\"'>", 'text-overflow: "a"'),
        ("<p style='-epub-writing-mode:vertical-rl'>", "-epub-writing-mode: vertical-rl"),
        ("<p style='behavior:url(a.htc)'>", "behavior: url()"),
    ],
)
def test_what_the_reading_does_not_follow_is_named(html, name):
    assert after_greeting(html).unaccounted == [name]


@pytest.mark.parametrize("padding", ["&zwnj;&nbsp;", "&#847; ", "&#847;&zwnj;&nbsp;&#8199;&shy;", "&nbsp;\u200b\ufeff"])
def test_a_short_hidden_opening_is_the_preview_line(padding):
    page = read(f"<div hidden>Your order{padding * 300}</div><p>All green.")
    assert (page.preview_line, page.hidden, page.shown) == ("Your order", "", "All green.")


@pytest.mark.parametrize("opening", ["word " * 101, "<a href=https://a.example>word</a>"])
def test_a_long_or_linked_hidden_opening_is_hidden(opening):
    page = read(f"<div hidden>{opening}</div><p>All green.")
    assert (page.preview_line, page.hidden[:4]) == ("", "word")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<a href=' https://a.exa\nmple/'><img alt=Pay></a>", "Pay"),
        ("<map><area href=https://a.example/ alt=Pay></map>", "Pay"),
        ("<svg><a xlink:href=https://a.example/></a></svg>", ""),
        ("<button formaction=https://a.example/>Pay</button>", "Pay"),
        ("<meta http-equiv=refresh content='0; URL=https://a.example/'>", ""),
        ("<base href=https://a.example/b><a href=/>Pay</a>", "Pay"),
        ("<!--[if mso]><v:roundrect href='https://a.example/'>Pay</v:roundrect><![endif]-->", "Pay"),
    ],
)
def test_every_kind_of_link_is_listed(html, text):
    assert Link(text, "https://a.example/") in after_greeting(html).links


def test_an_opening_that_a_dark_page_would_show_is_no_preview_line():
    page = read("<meta name=color-scheme content='light dark'><p style=color:#fff>word</p>All green.")
    assert (page.preview_line, page.hidden) == ("", "word")


def test_code_is_told_from_prose():
    assert read("Write <code>{{name}}</code> here").code == "{{name}}"


def numbered(piece, count):
    return "".join(piece.replace("#", str(number)) for number in range(count))


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        ("", "<p><font color=#>a</p>"),
        ("", "<p><font color=#>a<!--</font>--></p>"),
        ("", "<p><font color=# title='></font>'>a<xmp></font></xmp></p>"),
        ("<svg><style>", "<p><font color=#>a</p>"),
        ("", "<span><div></span>"),
        ("", "<td><div></td>"),
        ("", "<li><div><li></li><section></div></li>"),
        ("<p", " a#"),
        ("", "<body a#>"),
        *(("<table>", "word " * 20 + between) for between in ("<!--#-->", "<td>#</td>")),
        ("", "word " * 20 + "</body><!--#-->"),
        ("", "word " * 20 + "<td id=#>"),
    ],
)
def test_html_that_is_costly_to_parse_is_never_parsed(start, piece, monkeypatch):
    monkeypatch.setattr("sendlatch._message.html.document.LexborHTMLParser", None)
    assert not read(start + numbered(piece, 2000)).whole


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        ("", "<p><font face=Arial>line #"),
        ("", "<div><p><b>line #</b></div>"),
        ("<svg><path/></svg><table>", "<tr><td>Item #</td><td>sold</td></tr>"),
        ("<ul>", "<li><a href=/#>line</a>"),
        ("<table>", "<tr><td><font color=#>a<td>b"),
        ("<font face=Arial><table>", "<tr><td><b>#</b></td></tr>"),
    ],
)
def test_long_and_untidy_html_is_read(start, piece):
    assert read(start + numbered(piece, 2000)).whole


def test_a_sheet_that_a_thread_repeats_counts_once_towards_the_limit():
    sheet = f"<style>{numbered('.a#{color:red}', 1000)}</style>"
    assert read(sheet * 40).whole
    assert not read(f"<style>{numbered('.a#{color:red}', 40_000)}</style>").whole


def reply_to(html):
    return compose_reply(f"From: a@acme.example\nContent-Type: text/html\n\n{html}".encode(), text="Yes.")


def test_a_reply_quotes_what_its_reader_saw():
    quoted = reply_to("<title>T</title><!-->One<br><br>Two<!-- --><p hidden>Three</p><p>Four").text
    assert quoted.endswith("wrote:\n> One\n>\n> Two\n> Four\n")


def test_a_reply_keeps_the_lines_of_preformatted_text():
    assert reply_to("One\nline<pre>Two\n<b>Three</b>\n\nFour</pre>").text.endswith(
        "> One line\n> Two\n> Three\n>\n> Four\n"
    )


def test_a_reply_that_cannot_quote_says_what_to_do(monkeypatch):
    with pytest.raises(Invalid, match="quote=False"):
        reply_to("<div>" * 2000)
    monkeypatch.delattr(package, "reader")
    monkeypatch.setitem(sys.modules, "sendlatch._message.html.reader", None)
    with pytest.raises(NotConfigured, match=r"(?s)'html' extra.*quote=False"):
        reply_to("<p>One")


@pytest.mark.parametrize("opening", ['<p style="color:image(', "<style>src(", "<style>@media url(a) src("])
def test_deep_brackets_are_too_tangled_wherever_they_are(opening):
    assert not read(opening + "(" * 2000 + ")" * 2001 + '{color:red}">a').whole


def test_an_escaped_backslash_starts_no_escape():
    assert read(r"<style>p::after{content:'\\d801 \d801'}</style><p>").shown == "\\d801 \ufffd"


def test_a_style_that_the_parser_copies_is_parsed_once(monkeypatch):
    parsed, tokenize = [], declarations.tokenize
    monkeypatch.setattr(declarations, "tokenize", lambda css: parsed.append(css) or tokenize(css))
    css = "font-family:" + "a," * 500 + "a"
    assert read(f'<p><b style="{css}">a' + numbered('<p style="width:#px">a', 50)).whole
    assert parsed.count(css) == 1


@pytest.mark.parametrize(
    "around",
    ['<p title="<xml>">X</p><p title="</xml>"></p>', """<xml><o:a b="></xml><p title='"></xml>X<i a='>"""],
)
def test_what_only_looks_like_outlooks_settings_removes_nothing(around):
    page = after_greeting(f"<!--[if mso]>{around.replace('X', X)}<![endif]-->")
    assert Link("acme.example", "https://evil.example") in page.links


def test_words_in_place_of_an_ellipsis_are_not_harmless():
    assert read("""<p style='text-overflow:"wire money"'>a""").unaccounted


@pytest.mark.parametrize(
    ("html", "lines"),
    [
        ("See <a href=https://a.example/d>the doc</a>.", ["See the doc <https://a.example/d>."]),
        ("<a href=https://a.example/>a.example</a> <a href=javascript:a>b</a>", ["a.example b"]),
        ("<ol start=4><li><p>A<ul><li>B</ul><li hidden>C<li>D</ol>", ["4. A", "- B", "5. D"]),
        ("<table><tr><td>Item<td><p>$5<tr><td>B<td> <td>$6</table>", ["Item | $5", "B | $6"]),
        ("<table><tr><td><p>A<p>B<td><table><tr><td>C<td>D</table></table>", ["A", "B", "C | D"]),
    ],
)
def test_a_reply_keeps_links_numbers_and_rows(html, lines):
    assert reply_to(html).text.partition("wrote:\n")[2] == "".join(f"> {line}\n" for line in lines)
