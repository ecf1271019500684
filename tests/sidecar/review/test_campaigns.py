"""Which drafts are grouped, and that a template with a row is the whole of that row's email."""

import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendlatch import Attachment
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import LEVEL_CHECK, Grant
from sendlatch_sidecar.review import campaigns, markup
from sendlatch_sidecar.review.campaigns import Grouping
from sendlatch_sidecar.review.drafts import DraftReader
from sendlatch_sidecar.review.oddities import oddities
from sendlatch_sidecar.review.slots import filled, values_in, widened
from sendlatch_sidecar.review.variation import variation
from sendlatch_sidecar.screening.reading import read
from tests.support import email
from tests.support.campaigns import BAD, offer

FOOTER = "\n\nBest regards,\nAcme Support\n" + "This message is meant only for the person whom it names. " * 8
REPLIES = [
    ("Password", "Hi Anna,\n\nYour password has been reset. Use the link in the app to choose a new one."),
    ("Refund", "Hi Bob,\n\nYour refund of 12,000 EUR has been approved and will reach you in a week."),
    ("Delivery", "Hi Cy,\n\nYour parcel left our warehouse today, and the courier will call you."),
]


def sort(actions, **grant):
    grouping, reader = Grouping(), DraftReader()
    grants = {f"g{at:04}": Grant(id=f"g{at:04}", quorum=1, **grant) for at in range(len(actions))}
    for one, action in zip(grants.values(), actions, strict=True):
        grouping.add(one.id, reader.read(one, action))
    return grouping, grants


def groups(actions, **grant):
    return sorted(sorted(int(one[1:]) for one in found.drafts) for found in sort(actions, **grant)[0].campaigns())


def shown(actions):
    grouping, grants = sort(actions)
    (campaign,) = grouping.campaigns()
    return variation(campaign, grants)


def as_read(view, row, text):
    """What a reviewer gets by putting a row's values in the template."""
    values = {slot.label: value for slot, (value, _) in zip(view.columns, row.cells, strict=True)}
    values |= {one.slot.label: one.value for one in row.differences}
    pieces = view.pieces(text) if isinstance(text, str) else [text]
    return "".join(one if isinstance(one, str) else values.get(one.label, one.usual) for one in pieces)


WORDS = st.lists(st.sampled_from([*'ab ,.\n<>"見*[](', "10", "0", "https://a.example", " the ", "\r\n"]), max_size=25)


@pytest.mark.slow
@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(WORDS.map("".join), min_size=2, max_size=4))
def test_a_widened_template_still_gives_every_text_exactly(texts):
    template = (texts[0],)
    for count, text in enumerate(texts[1:], 2):
        if values_in(text, template) is None:
            template = widened(template, text)
        assert [filled(template, values_in(one, template)) for one in texts[:count]] == texts[:count]


@pytest.mark.parametrize(
    ("one", "other", "values"),
    [
        ("Pay 10 now.", "Pay 100 now.", ["100"]),
        ("See https://a.example today", "See https://a.example.evil.example today", ["https://a.example.evil.example"]),
        ("Dear Ann Lee, take 10% off.", "Dear Bo Day, take 9% off.", ["Bo Day", "9%"]),
        ("[Pay now](https://a.example/1) today", "[Pay now](https://a.example/2) today", ["https://a.example/2"]),
        ("Dear **Ann Lee**, call us", "Dear **Bo Day**, call us", ["Bo Day"]),
        ("See https://a.example today", "See https://a.example*@b.example today", ["https://a.example*@b.example"]),
        ("We will pay.", "We will not pay.", ["not pay"]),
        ("田中様、ご注文ありがとうございます。", "鈴木様、ご注文ありがとうございます。", ["鈴木"]),
    ],
)
def test_a_slot_holds_whole_words_links_and_figures(one, other, values):
    assert values_in(other, widened((one,), other)) == values


@pytest.mark.parametrize("footer", ["", FOOTER])
@pytest.mark.parametrize("subject", ["{}", "Re: {}", "Re: Your ticket"])
@pytest.mark.parametrize("body", ["text", "html"])
def test_unrelated_replies_are_not_grouped_by_their_greeting_and_footer(footer, subject, body):
    replies = [email(subject=subject.format(about), **{"text": "", body: text + footer}) for about, text in REPLIES]
    assert groups(replies) == []


@pytest.mark.parametrize("rich", [False, True])
def test_nor_by_one_subject_for_all(rich):
    bodies = [{"markdown" if rich else "text": text + FOOTER} for _, text in REPLIES]
    assert groups([email(subject="Your support request", **{"text": ""} | one) for one in bodies]) == []


def test_interleaved_templates_are_told_apart_among_unrelated_drafts():
    words = random.Random(1)

    def letter():
        return " ".join(f"w{words.randrange(5000)}" for _ in range(40))

    letters = [letter() for _ in range(12)]
    actions = [email(text=f"Dear P{at}, {letters[at // 2 % 12] if at % 2 else letter()}") for at in range(72)]
    assert groups(actions) == [[first, first + 24, first + 48] for first in range(1, 24, 2)]


def test_a_sentence_written_for_each_recipient_is_a_slot():
    lines = ["I enjoyed your talk on caching last week.", "Congratulations on opening the Lyon office."]
    view = shown([offer(0, name=f"Anna,\n\n{line}") for line in lines])
    assert [lines[at] in row.cells[0][0] + "." for at, row in enumerate(view.rows)] == [True, True]


@pytest.mark.parametrize("rich", [False, True])
@pytest.mark.parametrize("at", [0, 17])
@pytest.mark.parametrize("kind", BAD)
def test_a_bad_draft_is_first_and_its_oddity_is_named(kind, at, rich):
    fields, words = BAD[kind]
    view = shown([offer(number, rich=rich, **fields if number == at else {}) for number in range(30)])
    assert len(view.rows) == 30 and [row.grant.id for row in view.rows if row.stands_out] == [f"g{at:04}"]
    assert words in " ".join(f"{one.value} {one.odd}" for one in view.rows[0].differences)


@pytest.mark.parametrize(
    ("make", "odd", "words"),
    [
        (lambda n: ["5%", "10%", "15%"][n % 3], "90%", "where 14 have"),
        (lambda n: f"€{20 + n}.50", "€12,000.00", "far larger"),
        (lambda n: f"p{n}@x.example", "p@x.example\nq@x.example", "has 2, where 40 have 1"),
        (lambda n: f"P{n}, take 10% off", "Q, take 110% off", "lacks “10%”"),
        (lambda n: f"https://a.example/{n}", "https://a.example@b.example/1", "leads to b.example"),
        (lambda n: f"https://a.example/offer/{n}", "https://a.example/admin/1", "lacks “offer”"),
        (lambda n: f"P{n}", "Q, and your next order is free", "far longer"),
    ],
)
def test_a_value_is_odd_even_where_no_two_are_equal(make, odd, words):
    found = oddities([*map(make, range(40)), odd])
    assert list(found) == [40] and words in found[40].words


def test_a_value_is_rare_only_beside_values_that_are_common():
    assert oddities(["Ann", "Bob", "Cem", "Dov", "Eve"] * 2 + ["Fay"]) == {}
    assert list(oddities([f"{10 + n % 20}%" for n in range(200)] + ["90%"])) == [200]


def test_a_files_size_is_no_oddity_and_its_type_is():
    files = [Attachment(filename=f"INV-{n}.pdf", content=b"%%PDF-%d" % n) for n in range(11)]
    files.append(Attachment(filename="INV-11.zip", content=b"%PDF-x"))
    view = shown([offer(number, name="Ann", attachments=file) for number, file in enumerate(files)])
    assert [row.grant.id for row in view.rows if row.stands_out] == ["g0011"]


def test_a_flag_that_many_have_does_not_bury_a_rare_value():
    grouping, grants = sort([offer(number, **{"discount": "90%"} if number == 29 else {}) for number in range(30)])
    for grant in list(grants.values())[:12]:
        grant.flags.add(kind="sent_before", level=LEVEL_CHECK)
    assert variation(grouping.campaigns()[0], grants).rows[0].grant.id == "g0029"


def test_the_template_with_a_row_is_that_drafts_bodies_and_subject():
    odd = {3: BAD["discount"][0], 4: BAD["subject"][0], 9: {"name": "A\u202eb &amp; C"}, 11: {"discount": ""}}
    actions = [offer(number, rich=True, **odd.get(number, {})) for number in range(20)]
    view = shown(actions)
    assert len(view.rows) == 20
    for row in view.rows:
        action = actions[int(row.grant.id[1:])]
        assert as_read(view, row, view.sections.text[0].text) == action.text
        assert as_read(view, row, view.sections.html[-1].text) == action.html
        assert as_read(view, row, dict(view.fields)["Subject"]) == action.subject
        assert [as_read(view, row, link.url) for link in view.sections.links] == [action.text.split()[-4]]


@pytest.mark.parametrize(
    "field", sorted({field.name for field in EmailAction.DESCRIPTOR.fields} - {"tenant", "actor", "task"})
)
def test_no_field_can_differ_unseen(field):
    full = offer(
        0,
        rich=True,
        **dict.fromkeys(("cc", "bcc", "reply_to"), "c@x.example"),
        attachments=Attachment(filename="a.pdf", content=b"1"),
        in_reply_to="1@x.example",
        headers={"List-Id": "<a.example>"},
        tool=("send", "1"),
        message_id="2@x.example",
        **dict.fromkeys(("shown_to", "shown_cc"), "d@x.example"),
        dropped_headers={"Sender": "e@x.example"},
    )
    other = EmailAction.FromString(full.SerializeToString())
    value = getattr(other, field)
    if isinstance(value, str):
        setattr(other, field, value.replace("e", "E", 1))
    elif field == "references":
        value.append("<2@x.example>")
    elif field == "attachments":
        value[0].content = b"2"
    else:
        (value if field in ("sender", "tool") else value[0]).name = "Other"
    view = shown([full, full, other])
    assert view.rows[0].grant.id == "g0002" and view.rows[0].differences


def test_a_slot_in_the_markup_is_shown_in_its_place_and_an_entity_as_it_reads():
    source = '<style>.b {{ display: none }}</style><p class="{}">Pay {} today.</p>'
    view = shown([offer(0, html=source.format("a", "10")), offer(0, html=source.format("b", "&#57;0"))])
    assert '<p class="b">Pay ' in as_read(view, view.rows[1], view.markup[0])
    assert ("&#57;0", "90") in view.rows[1].cells


@pytest.mark.parametrize(
    "odd",
    [
        {"name": "Anna<s>"},
        {"name": "x" * 3000},
        {"attachments": Attachment(filename="a.png", content=b"1", content_id="a", inline=True)},
        {"html": ""},
        {"text": "Dear Anna, " * 20_000},
    ],
    ids=["a tag in a value", "a long value", "another picture", "one body", "a body past the page's limit"],
)
def test_a_draft_that_a_row_cannot_show_is_alone(odd):
    assert groups([offer(0, rich=True, **odd), offer(1, rich=True), offer(2, rich=True)]) == [[1, 2]]
    assert groups([offer(0, rich=True), offer(1, rich=True), offer(2, rich=True, **odd)]) == [[0, 1]]


LETTER = "<p>Thank you for your order, which we will send to you by post this week.</p>"


@pytest.mark.parametrize(
    ("source", "usual", "odd"),
    [
        ("<!-- id {}>We refund 9,000 EUR<!-- -->", "x", "--"),
        ("<style>p {{}}<{}>We refund 9,000 EUR</style>", "/x", "/style"),
        ("<p data-a='a {}>We refund 9,000 EUR<b b=' c='>", "1", "2'"),
        ('<p data-a="{}><img src=https://x.example/9000.png><b b=" c=">', "1", '2"'),
        ('We will <b {}"x>not<b b=">refund it.', "a", "a="),
        ('<b {} ="x>We refund 9,000 EUR">', "a", "a=c"),
        ("We will <{0}>not</{0}> refund it.", "b", "title"),
    ],
)
def test_a_value_that_changes_how_the_rest_of_the_html_reads_is_alone(source, usual, odd):
    usual, odd = (email(text="", html=LETTER + source.format(value)) for value in (usual, odd))
    assert (groups([usual, usual, odd]), groups([odd, usual, usual])) == ([[0, 1]], [[1, 2]])


def test_quotes_and_empty_values_that_change_nothing_else_stay_in_a_campaign():
    source = LETTER + '<p>Dear {0},</p><img src="cid:a" alt="For {0}"><a href=\'https://a.example/?u={1}\'>See</a>'
    values = [("Ann", "1"), ("O'Neil", "YQ=="), ("D'Arcy &amp; Co", "3&amp;v=1"), ("", "")]
    assert groups([email(text="", html=source.format(*one)) for one in values]) == [[0, 1, 2, 3]]


def test_values_of_one_shape_have_the_html_read_once(monkeypatch):
    readings = []
    monkeypatch.setattr(markup, "read", lambda action: readings.append(action) or read(action))
    actions = [offer(n, rich=True, name=f"O'N{n}", link=f"https://a.example/?t=a-{n}/b==") for n in range(30)]
    assert len(groups(actions)[0]) == 30 and len(readings) == 2


def test_a_slot_that_is_among_the_words_is_shown_in_the_markup_too():
    source = "<p>Dear {0},</p>" + LETTER + '<p class="{0}">It is not free.</p>'
    view = shown([email(text="", html=source.format(name)) for name in ("Ann", "Bob")])
    (line,) = (as_read(view, view.rows[1], line) for line in view.markup)
    assert line == '…which we will send to you by post this week.</p><p class="Bob">It is not free.</p>'


def test_redrafts_are_alone():
    assert groups([offer(0), offer(1)], revises="g1") == []


def test_a_slot_closes_when_the_only_draft_that_needed_it_has_gone():
    grouping, grants = sort([offer(0, discount="90%"), offer(7), offer(14)])
    del grants["g0000"]
    grouping.keep_only(grants)
    view = variation(grouping.campaigns()[0], grants)
    assert "take 10% off" in view.sections.text[0].text and not any(row.stands_out for row in view.rows)


def test_what_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(campaigns, "MAX_KEPT", 50_000)
    grouping, _ = sort([email(subject=str(at), text=f"w{at} " * 2000) for at in range(20)])
    assert grouping.size < 60_000 and not grouping.full
    grouping, grants = sort([offer(number) for number in range(200)])
    assert grouping.full
    grouping.keep_only([*grants][:10])
    assert not grouping.full


@pytest.mark.parametrize(
    "make",
    [
        lambda words: " ".join(words.choices("ab", k=90_000)),
        lambda words: "a " * 45_000 + words.choice("bc") * words.randrange(9) + " a" * 45_000,
        lambda words: "".join(words.choices(".,", k=180_000)),
        lambda words: "".join(f"{'x y ' * 500}{words.random()} " for _ in range(90)),
    ],
    ids=["two words", "one word", "no word", "many slots"],
)
def test_long_repetitive_bodies_are_compared_in_linear_time(make):
    words = random.Random(1)
    actions = [email(text=make(words)) for _ in range(3)]
    started = time.process_time()
    groups(actions)
    assert time.process_time() - started < 2  # A full comparison of one pair takes minutes.


def test_a_row_has_only_the_start_of_a_files_digest_and_the_whole_of_its_name():
    name = f"a, SHA-256 {'0' * 32})"
    view = shown([offer(n, attachments=Attachment(filename=name, content=b"%d" % n)) for n in range(4)])
    cell = view.rows[0].cells[[slot.label for slot in view.columns].index("Attachments")][0]
    assert cell.startswith(name) and cell.endswith("SHA-256 5feceb66)")
