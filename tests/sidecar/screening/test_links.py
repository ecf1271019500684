import subprocess
import sys

import pytest

from sendlatch_sidecar.screening import history
from sendlatch_sidecar.screening.urls import host
from tests.support.flags import raised, screened

CYRILLIC = "\u0430cme.example"


def link(text, target):
    return raised(text="", html=f'<a href="{target}">{text}</a>')


@pytest.mark.parametrize(
    "url",
    [
        "https://%65vil.example/",
        "https:\\\\evil.example\\@acme.example",
        "https://acme.example:x@evil.example:8443/",
        "HTTPS:evil\u3002example.",
        "\x01 ht\ntps://\uff45vil\uff0eexample?@acme.example",
        "//evil.example#@acme.example",
        "https://ev" + "\xad" * 20_000 + "il.example",
        "mailto:a%40evil.example?subject=b@acme.example",
    ],
    ids=lambda url: ascii(url[:40]),
)
def test_a_host_is_read_as_a_browser_reads_it(url):
    assert host(url) == "evil.example"


def test_numeric_and_international_hosts_have_one_form():
    assert host("http://0xc0.0.513") == host("http://3221225985") == "192.0.2.1"
    assert host("https://Faß.example") == "xn--fa-hia.example"
    assert host("#top") == host("/a") == host("tel:1") == host("https://a b/") == ""


@pytest.mark.parametrize(
    "text",
    [
        *("swedbank.se", "bbva.es", "Chase.Bank", "mbank.pl", "acme.co.za", "пример.рф", "acme.com.py", "www.acme.md"),
        *(
            "Sign in at acme.example.",
            "(acme.example/pay)",
            "billing@acme.example",
            "ACME.EXAMPLE",
            "'acme.se'",
            "请访问acme.com了解",
        ),
        *(
            "acme\uff0eexample",
            "acme\u3002example",
            "acme.<b>example</b>",
            "https://192.0.2.1/",
            "a " * 400 + "acme.se",
        ),
    ],
    ids=lambda text: ascii(text[-30:]),
)
def test_text_that_names_another_host_is_flagged(text):
    assert "opens evil.example" in link(text, "https://evil.example/acme.se")["misleading_link"]


@pytest.mark.parametrize(
    ("text", "target", "named"),
    [
        ("billing@acme.example", "mailto:billing@evil.example", "billing@evil.example"),
        ("ana@mail.example", "mailto:eve@mail.example", "eve@mail.example"),
        ("ana@acme.example", "mailto:ana@acme.example?BCC=eve@evil.example", "eve@evil.example"),
        ("acme.example", "mailto:eve@evil.example", "evil.example"),
        ("acme.co.nz", "https://evil.co.nz", "evil.co.nz"),
        ("acme.github.io", "https://evil.github.io", "evil.github.io"),
        ("acme.example", "http://3221225985", "192.0.2.1"),
        ("Pay", "https://acme.example@evil.example", "evil.example"),
        ("acme.example", f"https://{CYRILLIC}", "xn--cme-5cd.example"),
        ("acme.example", "https://click.tracker.example/?to=https://acme.example", "click.tracker.example"),
    ],
)
def test_the_flag_says_where_the_link_really_leads(text, target, named):
    assert named in link(text, target)["misleading_link"]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("acme.co.nz", "https://www.acme.co.nz/a"),
        ("www.shop.co.uk", "https://pay.shop.co.uk"),
        ("app.acme.example", "https://click.acme.example/r/1"),
        ("gov.uk", "https://www.gov.uk"),
        ("bücher.example", "https://xn--bcher-kva.example"),
        ("Ana@Acme.example", "mailto:ana+web@acme.example?subject=Hi"),
        ("ana.se@acme.example", "https://acme.example/people/ana"),
        ("https://archive.example/https://news.example", "https://archive.example/1"),
        ("deploy-all.sh", "https://files.example/deploy-all.sh"),
        *(
            (text, "https://files.example/1")
            for text in (
                *("report.pdf", "readme.md", "Q1.final.zip", "setup.py", "src/parser.rs", "install.sh", "Node.js"),
                *("v1.2.3.4", "$4.50", "e.g. this", "Done.Read more", "app.run()", "ASP.NET", "View your order"),
            )
        ),
    ],
)
def test_an_honest_link_is_quiet(text, target):
    assert link(text, target) == {}


@pytest.mark.parametrize(
    "name", ["pay.acrne.example", "pay.acmme.example", "www.acme.example.evil.test", "acme.example-pay.test", CYRILLIC]
)
@pytest.mark.parametrize(
    "fields",
    [
        lambda name: {"text": f"Pay at https://{name}/a."},
        lambda name: {"text": f"Pay at {name} today"},
        lambda name: {"text": "", "html": f'<a href="https://{name}/a">Pay</a>'},
        lambda name: {"text": "", "html": f'<a href="mailto:a@{name}">Write</a>'},
        lambda name: {"sender": f"a@{name}"},
        lambda name: {"reply_to": f"a@{name}"},
    ],
)
def test_an_imitation_of_an_own_domain_is_flagged_wherever_it_is(name, fields):
    detail = raised(**fields(name))["lookalike_domain"]
    assert host(f"//{name}") in detail and detail.endswith("is not acme.example")


@pytest.mark.parametrize("name", ["p\u0430ypal.com", "\u0430\u0440\u0440\u04cf\u0435.com", "p\u0430y\u2603.com"])
def test_a_link_that_mixes_scripts_is_shown_in_a_labels(name):
    assert "xn--" in raised(text=f"https://{name}")["mixed_script"]


@pytest.mark.parametrize(
    ("own", "name"),
    [("acme.com", "acme.com.au"), ("acme.co", "acme.co.nz"), ("mail.acme.com", "www.acme.com"), ("a.com", "пример.рф")],
)
def test_a_related_domain_is_no_imitation(own, name):
    assert raised(own=[own], text=f"https://{name}") == {}


def test_a_tenant_on_a_subdomain_is_guarded_too():
    assert "lookalike_domain" in raised(own=["mail.acme.example"], to="a@acrne.example")
    assert "lookalike_domain" in raised(own=["acme.host.example"], to="a@acrne.host.example")


@pytest.mark.parametrize("own", [["acme.example"], []])
def test_mailing_an_imitation_neither_clears_it_nor_accuses_the_real_domain(own):
    marks = screened(own=own, to="a@acrne.example").marks
    assert "lookalike_domain" in raised(own=own, marks=marks, to="a@acrne.example", subject="Again")
    assert raised(own=own, marks=marks, to="a@acme.example", text="https://www.acme.example") == {}


def test_a_link_that_imitates_a_mailed_domain_is_flagged():
    marks = [history.mark("domain", "modern.example"), history.mark("skeleton", "modem.example")]
    assert "lookalike_domain" in raised(marks=marks, text="https://pay.rnodern.example")
    assert raised(marks=marks, text="https://pay.modern.example") == {}
    assert raised(text="https://pay.rnodern.example") == {}


@pytest.mark.parametrize("field", ["bcc", "reply_to"])
def test_the_outsider_is_named_first(field):
    boxes = ["a@acme.example", "b@acme.example", "c@acme.example", "eve@evil.example"]
    assert raised(**{field: boxes})[field].split(": ")[1].startswith("eve@evil.example")


def test_the_stranger_among_outsiders_is_named_first():
    known = [f"{name}@customer.example" for name in "abcd"]
    for marks in ((), screened(to=known).marks):
        flags = screened(marks=marks, to=[*known, "eve@evil.example"]).flags
        assert all(flag.detail.split(": ")[1].startswith("eve@") for flag in flags) and len(flags) == 2


def test_mail_that_names_no_host_loads_neither_library():
    code = "import sys; from tests.support.flags import raised; raised(to='a@b.example'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "sendlatch_sidecar.screening.urls" in loaded and not {"ada_url", "publicsuffixlist"} & set(loaded)


@pytest.mark.parametrize(
    "url",
    [
        "https://evil.example:" + "0" * 300 + "443/",
        *("microsoft-edge:https://evil.example/", "ms-word:ofe|u|https://evil.example/a.docx"),
        *("evil.example/x", "evil.example:8443", "evil%2Eexample?a", "acme.example@evil.example"),
    ],
    ids=lambda url: url[:40],
)
def test_no_way_of_writing_a_link_erases_its_host(url):
    assert host(url) == "evil.example"
    assert "opens evil.example" in link("https://acme.example", url)["misleading_link"]


def test_zeros_do_not_erase_a_numeric_host():
    assert host(f"http://0x{'0' * 400}c0.0.2.1") == host(f"http://{'0' * 400}300.0.2.1") == "192.0.2.1"


@pytest.mark.parametrize("target", ["/pay", "pay.html", "search-ms:query=a", "https://a b/", "mailto:a"])
def test_a_named_site_misleads_where_the_host_is_unknown(target):
    assert "opens an unknown host" in link("acme.example", target)["misleading_link"]
    assert "misleading_link" not in link("Pay", target)
    assert link("acme.example", "#top") == link("a@acme.example", "mailto:") == {}
