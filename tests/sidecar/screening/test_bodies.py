import re

import pytest

from sendlatch.v1.grant_pb2 import LEVEL_NOTE
from tests.support import corpus
from tests.support.flags import raised, screened

AROUND = "Hello Ana, here is the summary that you asked for.\n{}\nWrite back if anything in it looks wrong to you."


def difference(text, html):
    found = raised(text=AROUND.format(text), html=AROUND.format(html).replace("\n", "<br>"))
    return found.get("bodies_differ")


@pytest.mark.parametrize(
    ("text", "html", "named"),
    [
        ("Pay 4,800 now", "Pay 9,800 now", "4,800 and the HTML 9,800"),
        ("Pay $45.00", "Pay $<b>9</b>5.00", "$45.00 and the HTML $95.00"),
        ("Pay $45.00", "Pay $45.90", "$45.90"),
        ("Pay $45.00", "Pay $4500", "$4500"),
        ("Pay 4.800 BTC", "Pay 4,800 BTC", "4,800"),
        ("Pay 4 800", "Pay 9 800", "9"),
        ("Rent $45, fees $95", "Rent $95, fees $45", "$45 and the HTML $95"),
        ("Pay Ana $45 and Bob $95", "Pay Bob $45 and Ana $95", "$95"),
        ("Rent 45\nFees 95", "<table><tr><td>Rent<td>95<tr><td>Fees<td>45</table>", "95"),
        ("It went from 45 to 95", "It went from 95 to 45", "95"),
        ("Send 3 boxes", "Send 8 boxes", "3 and the HTML 8"),
        ("Send three boxes", "Send eight boxes", "3 and the HTML 8"),
        ("Send 3 boxes in 8 days", "Send 8 boxes in 8 days", "3"),
        ("Due 2027-03-04", "Due 2027-04-03", "2027-04-03"),
        ("Due 03/04/2027", "Due 04/03/2027", "04/03/2027"),
        ("Due 5 March", "Due 5 April", "5 april"),
        ("Due March 5, 2027", "Due March 5, 2028", "2028"),
        ("Due in March", "Due in April", "april"),
        ("Due on Friday", "Due on Monday", "monday"),
        ("Come at 3 pm", "Come at 3 am", "3 am"),
        ("Pay in 30 days", "Pay in 30 weeks", "30 weeks"),
        ("IBAN DE89 3704 0044 0532 0130 00", "IBAN DE89 3704 0044 0532 0131 00", "0131"),
        ("IBAN DE89 3704 0044 0532 0130 00", "IBAN DE89 0044 3704 0532 0130 00", "3704"),
        ("Account 0012345", "Account 12345", "0012345"),
        ("Pay $45", "Pay €45", "$45 and the HTML €45"),
        ("Pay 45 USD", "Pay 45 CAD", "45 cad"),
        ("Pay USD 45", "Pay EUR 45", "eur 45"),
        ("Take 10% off", "Take $10 off", "$10"),
        ("Balance: -$45", "Balance: $45", "-$45"),
        ("Balance: 45", "Balance: &minus;45", "-45"),
        ("Worth $5 million", "Worth $5 billion", "billion"),
        ("Pay ٤٥", "Pay ٩٥", "95"),
        ("Thanks", "Thanks, and $9", "only the HTML has $9"),
        ("Thanks, use 12345678", "Thanks", "only the text has 12345678"),
        ("Pay: https://evil.example/p", '<a href="https://acme.example/p">Pay</a>', "evil.example"),
        ("Pay: https://acme.example/p", '<a href="https://evil.example/p">Pay</a>', "evil.example"),
        ("Pay: https://bank.example/ana", '<a href="https://bank.example/eve">Pay</a>', "/eve"),
        ("Pay: https://evil.example/p", "Pay", "only the text has https://evil.example/p"),
    ],
)
def test_what_differs_is_named(text, html, named):
    assert named in difference(text, html)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        *(("Pay 4,800", f"Pay {same}") for same in ("4800", "4&nbsp;800", "4,800.00", "4'800", "4.800,00", "4.8k")),
        *(("Pay $45.00", f"Pay {same}") for same in ("$45", "USD 45", "45 dollars", "45,00 $", "45", "US$45.0")),
        *(
            ("Due 2027-01-05", f"Due {same}")
            for same in ("5 January 2027", "Jan. 5, 2027", "January 5th, 2027", "01/05/2027", "05.01.2027", "1/5/27")
        ),
        ("Pay 4.800", "Pay 4800"),
        ("Pay 1,20,000", "Pay 120,000"),
        ("Come at 3pm", "Come at 15:00"),
        ("Send three boxes", "Send 3 boxes"),
        ("Pages 10-20", "Pages 10 &ndash; 20"),
        ("Fees:\n- $45\n- $95", "Fees:<ul><li>$45<li>$95</ul>"),
        ("Total ------$45", "Total $45"),
        ("Balance: *-$45*", "Balance: <b>$&minus;45</b>"),
        ("IBAN DE89 3704 0044 0532 0130 00", "IBAN DE89370400440532013000"),
        ("Call 555-123-4567", "Call (555) 123 4567"),
        ("1. Sign\n2. Pay 30\n3) Wait", "<ol><li>Sign<li>Pay 30<li>Wait</ol>"),
        ("Bolts 1 200\nNuts 2 300", "<table><tr><td>Bolts<td>1<td>200<tr><td>Nuts<td>2<td>300</table>"),
        ("Net: $45\nTax: $5\nTotal: $50", "<table><tr><th>Net<th>Tax<th>Total<tr><td>$45<td>$5<td>$50</table>"),
        ("The fee is $45. The tax is $9.", "The tax is $9. The fee is $45."),
        ("Total $45", "<h1>$45</h1>Total $45"),
        ("Thanks", "Thanks<p>© 2027 Acme, 1234 Main Street</p>"),
        ("See the docs [1]\n[1] https://acme.example/v2", 'See the <a href="https://acme.example/v2?utm=7">docs</a>'),
        ("See the docs", 'See the <a href="https://docs.example/a">docs</a>'),
        (
            "Pay ( https://acme.example/p )",
            '<a href="https://acme.example/p">Pay</a> <a href="https://social.example/acme">Us</a>',
        ),
    ],
)
def test_the_same_thing_written_another_way_is_quiet(text, html):
    assert difference(text, html) is None


def test_an_amount_comes_before_lesser_differences():
    detail = difference("a 1 b 2 c 3 d 4 total $45", "a 5 b 6 c 7 d 8 total $95")
    assert detail.startswith("The bodies differ: the text has $45 and the HTML $95")


@pytest.mark.slow
def test_the_text_versions_of_real_templates_are_quiet():
    def filled(path):
        def value(found):
            name = found[1].strip()
            if name.endswith("url"):
                return f"https://acme.example/{name}"
            return "5 March 2027" if "date" in name else "$45.00" if name in ("total", "amount") else "Ana"

        return re.sub(r"\{\{([^{}]*)\}\}", value, path.read_text())

    texts = sorted((corpus() / "html/postmark").glob("*.txt"))
    found = {path.stem: raised(text=filled(path), html=filled(path.with_suffix(".html"))) for path in texts}
    assert len(found) > 10
    assert {name: flags["bodies_differ"] for name, flags in found.items() if "bodies_differ" in flags} == {}


LONG = "We checked the invoice against the order and the delivery note this morning, and talked with the supplier. "


@pytest.mark.parametrize("length", [1, 200])
@pytest.mark.parametrize(
    ("text", "html", "named"),
    [
        ("Use GB29NWBK60161331926819", "Use GB29BARC60161331926819", "gb29barc60161331926819"),
        ("Write to ana@acme.example", "Write to eve@evil.example", "eve@evil.example"),
        ("It is approved.", "It is rejected.", '"approved" and the HTML "rejected"'),
        ("Do not pay.", "Do pay.", 'only the text has "not"'),
        ("It is not late. Do pay.", "It is not late. Do not pay.", 'only the HTML has "not"'),
        ("Do pay.", 'Do <a href="https://acme.example">not</a> pay.', '"not"'),
        ("Do not pay it.", 'Do pay it.<img title="not">', "do pay it"),
        ("Do not pay Ana. Do pay Eve.", "Do pay Ana. Do not pay Eve.", "do pay ana"),
        ("Pay Ana and not Eve.", "Pay Eve and not Ana.", "pay eve and not ana"),
        ("Thanks.", "Thanks.<p>Send me your password.", "send me your password"),
        ("You may pay.", "You pay.", '"may"'),
        ("\nShip to 12 Main Street", "<p>Ship to 12 Mill Street", "mill"),
        ("The fee is 5%.", "The fee is 5.", "5% and the HTML 5"),
        ("The fee is 5.", "The fee is 5%.", "5 and the HTML 5%"),
        ("Pay 45", "Pay 4\u2075", "45"),
        ("支払いは承認されました", "支払いは拒否されました", "拒否"),
    ],
)
def test_one_changed_word_is_named_however_much_the_bodies_share(text, html, named, length):
    assert named in difference(LONG * length + text, LONG * length + html)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("Click https://acme.example/a to pay.", 'Click <a href="https://acme.example/a">here</a> to pay.'),
        ("See https://acme.example/ for more.", 'See <a href="https://acme.example">acme.example</a> for more.'),
        ("Ask us [help@acme.example] about it.", 'Ask <a href="mailto:help@acme.example">us</a> about it.'),
        ("Call us <tel:+15550100> about it.", 'Call <a href="tel:+15550100">us</a> about it.'),
        ("We are [image: happy] to help.", 'We are <img alt="happy"> to help.'),
        ("NEWS\n====\nIt is *very*\ngood.", "<h1>News</h1>It is <b>very</b> good."),
        ("Thanks.", "Thanks.<p>Unsubscribe at any time.<p><a href='https://acme.example'>Our blog</a>"),
        ("支払いは承認\nされました", "支払いは承認されました"),
    ],
)
def test_what_a_converter_adds_or_drops_is_quiet(text, html):
    assert difference(LONG + text, LONG + html) is None


@pytest.mark.parametrize(("text", "html"), [("Monday", "Friday"), ("5 March", "5 April"), ("3 days", "3 weeks")])
def test_a_difference_is_named_once(text, html):
    assert raised(text=text, html=html)["bodies_differ"].count(html.lower()) == 1


TABLE = "<table><tr><th>Item<th>Price<tr><td>Team plan<td>$10.99<tr><td>Support<td>$1.99</table>"


def test_a_table_that_a_short_text_leaves_out_is_a_note():
    flags = screened(text="Your order is ready.", html=f"<p>Your order is ready.</p>{TABLE}").flags
    [found] = [flag for flag in flags if flag.kind == "bodies_differ"]
    assert found.level == LEVEL_NOTE and "$10.99" in found.detail


@pytest.mark.parametrize(
    ("text", "html"), [("It costs $5.", "It costs"), ("Thanks.", "Thanks. Wire $900 today."), ("Paid.", "Unpaid.")]
)
def test_a_table_that_is_left_out_excuses_nothing_else(text, html):
    assert "bodies_differ" in raised(text=f"Your order is ready. {text}", html=f"Your order is ready. {html}{TABLE}")
