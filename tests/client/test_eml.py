from email import message_from_bytes, message_from_string
from email.message import EmailMessage
from pathlib import Path

import pytest

from sendlatch import compose, compose_reply, from_eml
from sendlatch.errors import Invalid

CLEAN = "From: Zoë <zoe@acme.example>\nTo: a@x.example, b@x.example\nSubject: Grüße\n\n5 €\n"
EXPECTED = compose(sender="Zoë <zoe@acme.example>", to="a@x.example, b@x.example", subject="Grüße", text="5 €\n")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        f"\n\n{CLEAN}".encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(", ", "; ").encode(),
        f"Received: by mx\nDate: Mon, 1 Feb 2027 09:00:00 +0000\nMessage-ID: <1@x>\nX-Mailer: Mutt\n{CLEAN}",
    ],
)
def test_a_message_reads_the_same_however_it_was_saved(saved):
    assert from_eml(saved) == EXPECTED


def test_an_email_message_keeps_its_parts():
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "zoe@acme.example", '"Doe, Jäne" <j@x.example>', "日本語" * 30
    message["References"] = long_id = f"<{'r' * 90}@x.example>"
    message.set_content("text")
    message.add_alternative("<p>html</p>", subtype="html")
    message.add_attachment(b"\0\r\n", "application", "pdf", filename="Prüfbericht Q1.pdf")
    action = from_eml(message, task="t")
    assert (action.to[0].name, action.subject, action.references) == ("Doe, Jäne", "日本語" * 30, [long_id])
    assert (action.text, action.html, action.task) == ("text\n", "<p>html</p>\n", "t")
    assert [(file.filename, file.content) for file in action.attachments] == [("Prüfbericht Q1.pdf", b"\0\r\n")]


def test_a_parsed_message_gives_what_its_bytes_give():
    saved = (
        "From: a@x.example\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/plain; charset=utf-8"
        '\n\n5 €\n--b\nContent-Type: text/csv; name="export name=Q1;v2.csv"\n\na,b\r\nc\n\n--b--\n'
    )
    for source in (saved, message_from_string(saved), message_from_bytes(saved.encode())):
        action = from_eml(source)
        assert (action.text, [(f.filename, f.content) for f in action.attachments]) == (
            "5 €",
            [("export name=Q1;v2.csv", b"a,b\r\nc\n")],
        )


def test_headers_are_read_as_mail_programs_read_them():
    action = from_eml("From: a@x.example\nSubject: =?ISO-8859-1?Q?It=92s?=\nIn-Reply-To: Your message of Monday\n\n")
    assert (action.subject, action.in_reply_to) == ("It’s", "")
    assert compose(in_reply_to="<a,b@x.example> (Jane's message)").in_reply_to == "<a,b@x.example>"


def test_flowed_text_is_joined_as_a_reader_would_see_it():
    saved = "From: a@x.example\nContent-Type: text/plain; format=flowed\n\nOne \nline.\n> Quoted \n> too.\n-- \nA\n"
    assert from_eml(saved).text == "One line.\n> Quoted too.\n-- \nA\n"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("cp1252"), "From header is not UTF-8"),
        (b"", "no From"),
        (Path("missing.eml"), "Cannot read missing.eml"),
        (CLEAN.replace("Subject", "Subjet"), "Did you mean Subject"),
        ("Ccc: c@x.example\n" + CLEAN, "Did you mean Cc"),
        (b"From: a@x.example\nCc: a@x.example " + b"(" * 600, "malformed"),
        ("From: a@x.example\n\n\ud800", "not valid Unicode"),
        (b"From: a@x.example\nHello there\n", "not an email header"),
        (b"From: a@x.example\nContent-Type: multipart/encrypted; boundary=b\n\n", "encrypted"),
        (b"From: a@x.example\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nhalf", "cut short"),
        (b"From: a@x.example\nTo: b@=?utf-8?q?evil.example?=\n\n", "To: "),
        (b"From: a@x.example\nTo: a@x.example)<b@y.example>\n\n", "To: "),
    ],
)
def test_what_cannot_be_carried_is_refused_by_name(saved, cause):
    with pytest.raises(Invalid, match=cause):
        from_eml(saved)


def test_a_reply_goes_to_reply_to_in_the_thread_and_quotes_the_original():
    original = (
        "From: Zoë <zoe@x.example>\nReply-To: help@x.example\nTo: Bot@Acme.example, al@x.example\nSubject: Order\n"
        "Date: Mon, 1 Feb 2027 09:00:00 +0000\nMessage-ID: <2@x>\nReferences: <1@x>\nContent-Type: text/html\n\n"
        "<p>Where is it?</p><script>x</script><p>&lt;b&gt;</p>"
    )
    reply = compose_reply(original, sender="bot@acme.example", text="Sent today.", html="<p>Sent.</p>", reply_all=True)
    assert ([b.address for b in reply.to], [b.address for b in reply.cc]) == (["help@x.example"], ["al@x.example"])
    assert (reply.subject, reply.in_reply_to, reply.references) == ("Re: Order", "<2@x>", ["<1@x>", "<2@x>"])
    assert reply.text == "Sent today.\n\nOn Mon, 1 Feb 2027 09:00:00 +0000, Zoë wrote:\n> Where is it?\n> <b>\n"
    assert "&lt;b&gt;" in reply.html and "script" not in reply.html
    assert compose_reply(original.replace("Order", "RE: Order"), quote=False).subject == "RE: Order"
