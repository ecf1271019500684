import pytest
from selectolax.lexbor import LexborHTMLParser

from sendlatch import Attachment
from sendlatch_sidecar.review.preview import preview
from tests.sidecar.frontends.web.browser.differential.documents import generated
from tests.support import email

MISNESTED = [
    "<a href=a><table><a href=b>x</table>",
    "<p><button><div>x</div></button>",
    "<h1><table><h2>x</table>",
    "<li><table><li>x</table>",
    "<form><math><mtext></form><form><mglyph><style></math><img src onerror=alert(1)>",
    "<svg><td>x<col>y</svg>",
    r"<style>p{font-family:'\3c/style><script>alert(1)</script>'}</style><p>x",
    r"<style>@import 'https://a.example';p{background:\75rl(https://a.example);a:image-set('https://a.example')}</style><p>",
]


def test_a_preview_holds_nothing_live_and_parses_to_the_elements_that_were_written():
    for html in [*MISNESTED, *(document.html for document in generated(500, seed=2))]:
        written = preview(email(html=html))
        tree = LexborHTMLParser(written)
        assert tags(tree.html) == tags(written), html
        assert not tree.css("script, form, iframe, svg, math, link, base, [href], [src]:not([src^='data:image/' i])")
        styles = [tree.css_first("style"), *tree.css("[style]")]
        css = "".join(node.text() if node.tag == "style" else node.attributes["style"] or "" for node in styles if node)
        assert css.count("url(") == css.count('url("data:'), html
        assert "@import" not in css


def tags(html):
    return [part.split(">")[0].split(" ")[0].lower() for part in html.split("<")[1:]]


@pytest.mark.parametrize(
    ("source", "kind"),
    [("cid:a@b", "image/jpg"), ("CID:a@b", "image/png"), ("cid:a%40b", "IMAGE/GIF"), ("cid:a@b", "image/svg+xml")],
)
def test_an_inline_image_is_shown(source, kind):
    file = Attachment(content_type=kind, content=b"abc", content_id="a@b", inline=True)
    image = LexborHTMLParser(preview(email(html=f"<img src={source}>", attachments=file))).css_first("img")
    assert image.attributes["src"].endswith(";base64,YWJj")


@pytest.mark.parametrize("source", ["cid:gone", "https://a.example/a.png"])
def test_any_other_image_leaves_a_placeholder(source):
    assert "[Image: Our logo]" in preview(email(html=f"<img src={source} alt='Our logo'>"))


def test_unseen_characters_are_written_out():
    assert preview(email(html=r"<style>p::after{content:'\202e'}</style><p>a&#x202e;b")).count("[U+202E]") == 2


def test_html_that_was_not_read_is_not_previewed():
    assert "secret" not in preview(email(html="secret" + "<div>" * 2000))
