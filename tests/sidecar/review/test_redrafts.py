import time

from hypothesis import given, settings
from hypothesis import strategies as st

from sendlatch import Attachment, compose
from sendlatch.v1.grant_pb2 import STATE_EXPIRED, STATE_REJECTED, Grant
from sendlatch_sidecar.review import redrafts

MARKS = {"added": "{{{}}}", "removed": "[{}]"}


def changes(before, after):
    found = redrafts.changes(compose(**before), compose(**after))
    return {label: "".join(MARKS.get(kind, "{}").format(text) for kind, text in spans) for label, spans in found}


def test_changes_are_shown_by_word_in_their_lines_and_for_every_field():
    before = {"to": "a@x.example", "subject": "Sorry", "text": "Dear Ann,\n\nWe offer you 5% off.\n\nBob"}
    after = before | {"text": "Dear Ann,\n\nWe offer you 10% off.\n\nBob", "bcc": "spy@x.example"}
    found = changes(before, after | {"attachments": Attachment(filename="a.txt")})
    assert found.pop("Attachments").startswith("{a.txt (text/plain")
    assert found == {"Bcc": "{spy@x.example\n}", "Text": "Dear Ann,\n\nWe offer you [5% ]{10% }off.\n\nBob"}


def test_a_rewritten_passage_is_not_broken_up_by_its_small_words():
    found = changes({"text": "Sadly a refund is impossible"}, {"text": "Happily a voucher is enclosed"})
    assert found == {"Text": "[Sadly a refund is impossible]{Happily a voucher is enclosed}"}


def test_a_redraft_that_changes_only_its_marks_is_shown_though_its_text_has_none():
    before, after = ({"text": "Take 5%", "html": compose(markdown=f"Take {m}5%{m}").html} for m in ("*", "**"))
    assert changes(before, after) == {"Text": "Take [*5%*]{**5%**}"}


def test_html_is_compared_as_words_and_links_and_not_at_all_if_it_follows_the_text():
    assert list(changes({"markdown": "**5%**"}, {"markdown": "**10%**"})) == ["Text"]
    link = '<a href="https://{}.example/">Pay</a>'
    found = changes({"html": link.format("a")}, {"html": link.format("b")})
    assert found == {"HTML, as its words": "Pay\n[https://a.example/]{https://b.example/}"}
    assert list(changes({"html": "<b>Hi</b>"}, {"html": "<i>Hi</i>"})) == ["HTML source"]


@settings(max_examples=60)
@given(*[st.text(st.sampled_from("ab \n\r\t"), max_size=80)] * 2)
def test_no_change_is_left_out(before, after):
    spans = [span for change in redrafts.changes(compose(text=before), compose(text=after)) for span in change.spans]
    if before != after:
        assert "".join(text for kind, text in spans if kind != "added") == before
        assert "".join(text for kind, text in spans if kind != "removed") == after


def test_a_long_email_is_shortened_and_compared_in_bounded_time():
    filler = "Some words that stay.\n" * 500
    found = changes({"text": f"{filler}old\n{filler}"}, {"text": f"{filler}new\n{filler}"})["Text"]
    assert "[old]{new}" in found and len(found) < 300
    started = time.process_time()
    found = changes({"text": "a b\nc\n" * 30_000}, {"text": "b a\nc\n" * 30_000})["Text"]
    assert found.endswith("characters are compared.") and time.process_time() - started < 2


def test_a_redraft_says_why_it_has_no_changes_to_show():
    action = compose(text="Hi")
    asked = Grant(id="b", state=STATE_REJECTED, changes_requested=True, reason="Shorter", action=action)
    shown = redrafts.redraft(Grant(action=action), [asked, Grant(id="a", state=STATE_EXPIRED)])
    assert shown.rounds == [("b", "A reviewer asked for changes", "Shorter"), ("a", "It expired", "")]
    assert shown.remark.startswith("Nothing has changed")
    asked.purged = True
    assert redrafts.redraft(Grant(action=action), [asked]).remark.startswith("Retention")
