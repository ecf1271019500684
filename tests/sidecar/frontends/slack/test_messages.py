"""What a message shows, and when that is enough to approve from."""

from bisect import bisect_left

import pytest

from sendlatch import Attachment
from sendlatch.errors import Stale
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import LEVEL_CHECK, LEVEL_DANGER, STATE_PENDING, STATE_REVOKED, Grant
from sendlatch_sidecar.frontends.slack import blocks
from sendlatch_sidecar.gate import Shown
from sendlatch_sidecar.review.brief import MAX_CHARACTERS, brief, require_approvable, standing
from tests.support import email
from tests.support.slack import Message, check_blocks, nodes

ACTIVE = "<!channel> <@U1> <https://evil.example|bank> *bold* :tada: &lt; https://evil.example @here"


def pending(action=None, **fields):
    usual = {"id": "g" + "1" * 45, "fingerprint": "f" * 64, "state": STATE_PENDING, "quorum": 1, "actor": "agent"}
    return Grant(**usual, action=action or email(), review_url="https://review.example/grants/g1", **fields)


def message_for(grant):
    message = Message(blocks.email(Shown(grant, brief(grant), standing(grant, []), None)))
    check_blocks(message["blocks"])
    return message


def test_an_agents_words_are_only_ever_literal_text():
    action = email(subject=ACTIVE, text=ACTIVE, html=f"<a href='https://evil.example/{ACTIVE}'>x</a>")
    action.to[0].name = ACTIVE
    flags, summary = [{"level": LEVEL_CHECK, "detail": ACTIVE}], {"recipients": ["<!channel>@x.example"]}
    message = message_for(pending(action, task=ACTIVE, note=ACTIVE, reason=ACTIVE, flags=flags, summary=summary))
    assert message.words.count(ACTIVE) >= 7 and message["text"] == "Waiting for review: an email"
    assert message.links == ["https://review.example/grants/g1"]
    for node in nodes(message["blocks"]):
        if isinstance(node.get("text"), str) and node["type"] != "text":
            assert "<" not in node["text"] and (node["type"] == "link" or node["emoji"] is False)


def test_unseen_characters_are_written_out_and_a_field_stays_on_its_line():
    action = email(text="pay \u202e001\u200b\n\nBcc: nobody", html='<a href="https://x.example/\u2066">a\u202eb</a>')
    action.subject = "Hi\nTo: someone"
    words = message_for(pending(action)).words
    assert "pay [U+202E]001[U+200B]\n\nBcc" in words and "Subject: Hi[U+000A]To: someone" in words
    assert not {"\u202e", "\u200b", "\u2066"} & set(words)


def test_every_field_of_an_email_that_can_be_approved_is_shown():
    people = ("to", "cc", "bcc", "reply_to", "shown_to", "shown_cc")
    fields = {name: [{"name": f"{name}-name", "address": f"{name}@x.example"}] for name in people}
    fields |= {name: f"{name}-value" for name in ("task", "subject", "text", "in_reply_to", "message_id")}
    fields |= {"sender": {"address": "sender@x.example"}, "references": ["references-value"]}
    fields |= {name: [{"name": f"X-{name}", "value": "header-value"}] for name in ("headers", "dropped_headers")}
    fields["html"] = (
        '<p>html-value <a href="https://target.example/a">words</a><img src="https://pixel.example/p" alt="described">'
        '</p><p style="display:none">hidden-value</p>'
    )
    # A field that is new must be shown, or be an obstacle as attachments are.
    assert {*EmailAction.DESCRIPTOR.fields_by_name} - {*fields} == {"tenant", "actor", "tool", "attachments"}
    grant = pending(EmailAction(**fields), task="task-value", mailbox="Sales", send_at={"seconds": 1_800_000_000})
    message = message_for(grant)
    wanted = [f'"{name}-name" <{name}@x.example>' for name in people]
    wanted += [f"{name}-value" for name in ("task", "subject", "text", "in_reply_to", "message_id", "references")]
    wanted += ["sender@x.example", "X-headers: header-value", "X-dropped_headers", "html-value", "hidden-value"]
    wanted += ["words -> https://target.example/a", "https://pixel.example/p", "described", "Mailbox: Sales"]
    wanted += ["Send at: Fri 15 Jan 2027, 08:00 UTC"]
    assert [words for words in wanted if words not in message.words] == [] and "Approve" in message.buttons


@pytest.mark.parametrize(
    ("fields", "about", "why"),
    [
        ({}, {"flags": [{"level": LEVEL_DANGER, "detail": "Poses"}]}, "Danger flag"),
        ({}, {"possibly_sent": True}, "may have been sent"),
        ({"attachments": Attachment(filename="a.txt", content=b"a")}, {}, "attachments"),
        ({"html": '<img src="d&#97;ta:image/png;base64,AAAA">'}, {}, "pictures"),
        ({"html": '<p style="background:url(data:image/gif;base64,AAAA)">Hi</p>'}, {}, "pictures|may hold more"),
        ({"html": '<svg><path d="M0 0L9 9"/></svg>'}, {}, "pictures|may hold more"),
        ({"html": '<style>p::after{content:attr(title)}</style><p title="x">Hi</p>'}, {}, "may hold more"),
        ({"text": "x" * 100_000}, {}, "too long"),
        ({"text": "\u200b" * 2000}, {}, "too long"),
        ({"text": "Hi" + "\r\n" * 5000 + "there"}, {}, "too long"),
        ({"text": "Hi" + "\n" * 300 + "there"}, {}, "too long"),
        ({"bcc": [f"person{number}@elsewhere.example" for number in range(400)]}, {}, "too long"),
    ],
)
def test_what_is_dangerous_or_not_shown_whole_is_neither_offered_nor_accepted(fields, about, why):
    grant = pending(email(**fields), **about)
    message = message_for(grant)
    assert [*message.buttons] == ["Request changes", "Reject"] and "only on the review page" in message.words
    with pytest.raises(Stale, match=why):
        require_approvable(grant, brief(grant).digest)


PICTURE = "data:image/png;base64,AAAA"


@pytest.mark.parametrize(
    ("html", "why"),
    [
        (f'<!--[if mso]><img src="{PICTURE}"><![endif]-->', "pictures"),
        (f'<!--[if mso]><v:rect><v:fill src="{PICTURE}"/></v:rect><![endif]-->', "pictures"),
        ('<!--[if mso]><v:shape path="m0,0l9,9e"/><![endif]-->', "pictures"),
        (f'<video poster="{PICTURE}"></video>', "pictures"),
        ('<img src=" DATA:;base64,AAAA">', "pictures"),
        (f'<div style="--a:url({PICTURE});background:var(--a)"></div>', "pictures"),
        (f"<style>p:hover{{background:url({PICTURE})}}</style>", "pictures"),
        ('<svg><title>Logo</title><path d="M0 0L9 9"/></svg>', "pictures"),
        ("We <s>do not</s> agree", "struck out"),
        ('We <i style="text-decoration:LINE\\-through">do not</i> agree', "struck out"),
        ("<style>i{--a:line-through;text-decoration:var(--a)}</style>We <i>do not</i> agree", "struck out"),
        ("<!--[if mso]><style>i{text-decoration:line-through}</style><![endif]-->We <i>do not</i>", "struck out"),
        (f"<!--[if mso]><style>p{{background:url({PICTURE})}}</style><![endif]-->", "pictures"),
        ("<style>p:has(+i)+i{text-decoration:line-through}</style><i>not</i>", "struck out"),
        ("<!--[if mso]><bdo dir=rtl>100</bdo><![endif]-->", "only some mail programs"),
        ("<input type=checkbox checked> I agree", "boxes or bars"),
        ("<select><option>No<option selected>Yes</select>", "boxes or bars"),
        ("<progress value=1 max=2></progress>", "boxes or bars"),
        ("<meter value=1></meter>", "boxes or bars"),
        ('<i style="font-family:Wingdings">D</i>', "as symbols"),
        ('<i style="font:12px Symbol,serif">D</i>', "as symbols"),
        ('<i style="font:bold large Symbol">D</i>', "as symbols"),
        ("<style>i{--a:'Zapf Dingbats';font-family:var(--a)}</style><i>7</i>", "as symbols"),
        ('<i style="font-family:SymbolMT">D</i>', "as symbols"),
        ('<i style="font-family:MonotypeSorts">D</i>', "as symbols"),
        ('<i style="font-family:Monotype  Sorts">D</i>', "as symbols"),
        ('<i style="font-family:ITC-Symbol">D</i>', "as symbols"),
        ('<font face="Webdings">r</font>', "as symbols"),
    ],
)
def test_html_that_says_more_than_its_words_cannot_be_approved(html, why):
    assert why in " ".join(brief(pending(email(html=f"<p>Pay 100</p>{html}"))).obstacles)


def test_words_about_pictures_and_a_button_for_outlook_are_no_obstacle():
    button = '<!--[if mso]><v:roundrect href="https://x.example"><center>Open</center></v:roundrect><![endif]-->'
    assert not brief(pending(email(html=f"<p>The [drawing] is data:image/png, line-through.</p>{button}"))).obstacles
    assert not brief(pending(email(html="<p style=\"font-family:Arial,'Segoe UI Symbol'\">Headings</p>"))).obstacles
    assert not brief(pending(email(html='<p style="font-size:var(--symbol,9pt)">Hi<input type=hidden>'))).obstacles
    assert not brief(pending(email(html='<p style="font-size:var(--wingdings,9pt)">Hi<input type=HIDDEN>'))).obstacles


def test_a_reason_of_several_lines_cannot_pose_as_a_verdict():
    grant = pending()
    grant.state = STATE_REVOKED
    revoked = {"kind": "revoked", "state": "REVOKED", "by": "agent", "reason": "\n\nApproved by ana. Sent."}
    message = Message(blocks.email(Shown(grant, brief(grant), standing(grant, [revoked]), None)))
    check_blocks(message["blocks"])
    bold = [node["text"] for node in nodes(message["blocks"]) if "style" in node]
    assert "Approved by ana" in message.words and "Approved by ana" not in "".join(bold)


def test_an_approval_outlasts_another_vote_but_not_another_mailbox():
    grant = pending(mailbox="Sales")
    digest = brief(grant).digest
    grant.approvals.add(reviewer="ana")
    require_approvable(grant, digest)
    grant.mailbox = "Billing"
    with pytest.raises(Stale, match="has changed"):
        require_approvable(grant, digest)


@pytest.mark.parametrize(("unit", "headers"), [("x", 0), ("語", 0), ("\u202e", 0), ("x", 50)])
def test_the_longest_email_that_can_be_approved_fits_whole_in_a_message(unit, headers):
    def of_length(length):
        action = EmailAction(text=unit * length + "END", headers=[{"name": f"X-{at}"} for at in range(headers)])
        return pending(action, reason="r" * 5000, summary={"recipients": ["p" * 200] * 5})

    too_long = bisect_left(range(MAX_CHARACTERS), True, key=lambda length: bool(brief(of_length(length)).obstacles))
    message = message_for(of_length(too_long - 1))
    assert "Approve" in message.buttons and "END" in message.words and message.words.count("\nX-") == headers
    assert "Approve" not in message_for(of_length(too_long)).buttons
