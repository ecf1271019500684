"""Arguments as models really write them. They need no gate until they make an email."""

import time
from contextlib import suppress

import pytest

from sendlatch._message.addresses import display
from sendlatch.errors import Invalid
from sendlatch.integrations import _arguments as read
from sendlatch.integrations._drafting import Drafter

ANN, BOB = "ann@x.example", "bob@x.example"
NAMED = f'"Ann Lee" <{ANN}>'
USUAL = {"to": [ANN], "subject": "Hi", "body": "Hello."}
DRAFTER = Drafter("bot@acme.example", attachments_from={"a.pdf": b"A", "[1] b.txt": b"B"})


def email(**arguments):
    return DRAFTER.action(read.given(USUAL | arguments))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (f'["{ANN}"]', [ANN]),
        (f' ["{ANN}", "{BOB}"]\n', [ANN, BOB]),
        (f"['{ANN}', '{BOB}']", [ANN, BOB]),
        (f"[{ANN}, {BOB}]", [ANN, BOB]),
        ([f'["{ANN}"]', [BOB], None, "null", ""], [ANN, BOB]),
        (f"{ANN}; {BOB}.", [ANN, BOB]),
        ({"email": ANN, "name": "Ann Lee"}, [NAMED]),
        ([{"address": ANN, "display_name": None}, BOB], [ANN, BOB]),
        (f'[{{"Email": "{ANN}", "name": "Ann Lee"}}]', [NAMED]),
        ({"emailAddress": {"address": ANN, "name": "Ann Lee"}}, [NAMED]),
        ({"email": f"Ann Lee <{ANN}>", "name": "None"}, [NAMED]),
        ({"email": ANN, "name": "Lee, Ann"}, [f'"Lee, Ann" <{ANN}>']),
        (f"MAILTO:{ANN}", [ANN]),
        (f"Ann Lee <Mailto:{ANN}>", [NAMED]),
        ("mailto:ann%2Bnews@x.example", ["ann+news@x.example"]),
        ("mailto:ann%2Bnews%40x.example", ["ann+news@x.example"]),
        (f"\u201c{ANN}\u201d, \u2018{BOB}\u2019", [ANN, BOB]),
        (f"[{ANN}](mailto:{ANN})", [ANN]),
        (f"[Ann Lee](mailto:{ANN}), [{BOB}](MAILTO:{BOB})", [NAMED, BOB]),
        (f"[Lee, Ann](mailto:{ANN})", [f'"Lee, Ann" <{ANN}>']),
        (f"[Ann Lee <{ANN}>](mailto:{ANN})", [NAMED]),
        (f"Ann Lee <[{ANN}](mailto:{ANN})>", [NAMED]),
        (f"Ann Lee ([{ANN}](mailto:{ANN}))", [NAMED]),
        (f"<mailto:{ANN}|{ANN}>", [ANN]),
        (f"<mailto:{ANN}|Ann Lee>; <mailto:{BOB}>", [NAMED, BOB]),
        (f"Ann Lee &lt;{ANN}&gt;", [NAMED]),
        (f"Ann Lee ({ANN})", [NAMED]),
        (f"`{ANN}`, **{BOB}**", [ANN, BOB]),
        (f"'{ANN}', \"{BOB}\"", [ANN, BOB]),
        (r"ann\_lee@x.example", ["ann_lee@x.example"]),
        ("'o'brien@x.example'", ["o'brien@x.example"]),
        ("mailto:o'brien@x.example", ["o'brien@x.example"]),
        (f'"{BOB}" <{ANN}>', [f'"{BOB}" <{ANN}>']),
        (f'"Ann ({BOB}), too" <{ANN}>', [f'"Ann ({BOB}), too" <{ANN}>']),
        (f"[Acme] Ann <{ANN}>", [f'"[Acme] Ann" <{ANN}>']),
        ("null@x.example", ["null@x.example"]),
        (f"mailto://{ANN}", [ANN]),
        (f"[Ann Lee](mailto:%20{ANN})", [NAMED]),
        ("mailto:ann%5Flee@x.example", ["ann_lee@x.example"]),
        (f"Ann Lee &lt;<mailto:{ANN}|{ANN}>&gt;", [NAMED]),
        (f"Ann Lee [mailto:{ANN}]; [{BOB}]", [NAMED, BOB]),
        (f"- Ann Lee ({ANN})\n- `{BOB}`.", [NAMED, BOB]),
        (f"1. {ANN}\n2. Ann Lee <{ANN}>\n•{BOB}", [ANN, NAMED, BOB]),
        (f"('{ANN}', '{BOB}')", [ANN, BOB]),
        (f'"[\\"{ANN}\\"]"', [ANN]),
        (f'```json\n["{ANN}"]\n```', [ANN]),
        (f'"[Acme] Ann" <{ANN}>', [f'"[Acme] Ann" <{ANN}>']),
        ([{"email": "", "name": None}, "<null>", ANN], [ANN]),
    ],
)
def test_people_are_read_where_there_is_one_clear_meaning(written, meant):
    assert [display(box) for box in email(to=written).to] == meant


@pytest.mark.parametrize("field", ["cc", "bcc", "in_reply_to", "references", "attachments", "priority"])
def test_a_word_for_nothing_leaves_a_field_empty(field):
    for nothing in ("null", "None", " NULL\n", "undefined", "N/A", "[]", "{}", '""', {}, [None], ["null"], '["None"]'):
        assert email(**{field: nothing}) == email(), nothing


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("1@x.example", ["<1@x.example>"]),
        ("<1@x.example>\n", ["<1@x.example>"]),
        ("Message-ID: <1@x.example>", ["<1@x.example>"]),
        ("&lt;1@x.example&gt;", ["<1@x.example>"]),
        ('"<1@x.example>"', ["<1@x.example>"]),
        ('["<1@x.example>", "2@x.example"]', ["<1@x.example>", "<2@x.example>"]),
        ("<1@x.example><2@[10.0.0.1]>, <1@x.example>", ["<1@x.example>", "<2@[10.0.0.1]>"]),
        ("<mailto:1@x.example|1@x.example>", ["<1@x.example>"]),
        ("<[1@x.example](mailto:1@x.example)>", ["<1@x.example>"]),
        ("<null>", []),
        ("<[]>", []),
    ],
)
def test_message_ids_are_read_in_their_usual_spellings(written, meant):
    assert email(references=written).references == email(in_reply_to=written).references == meant


def test_the_parent_ends_the_thread_and_a_subject_loses_its_line_end():
    reply = email(in_reply_to="2@x.example", references="<1@x.example>", subject=" Re: Hi\r\n")
    assert (reply.in_reply_to, reply.references) == ("<2@x.example>", ["<1@x.example>", "<2@x.example>"])
    assert (reply.subject, email(subject=2027).subject) == ("Re: Hi", "2027")


def test_a_subject_loses_its_label_and_marks_and_a_body_that_was_escaped_twice_gets_its_lines():
    assert {email(subject=one).subject for one in ("Subject: Hi", "**Subject:** Hi", "**Hi**")} == {"Hi"}
    assert email(body=r"Hi,\n\nDone.\nBob").text == "Hi,\n\nDone.\nBob"
    assert email(body=r"It is in C:\n\new.").text == r"It is in C:\n\new."


@pytest.mark.parametrize("written", ["a.pdf", '["a.pdf"]', [{"filename": "a.pdf"}], "[1] b.txt"])
def test_a_file_is_named_alone_or_in_a_list_or_an_object(written):
    (file,) = email(attachments=written).attachments
    assert file.filename in str(written)


@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        ({"to": "[]"}, "to: give at least one recipient"),
        ({"to": "null"}, "to: give at least one recipient"),
        ({"to": "Ann"}, "to: .*name@example.com"),
        ({"to": "<@U024BE7LH>"}, "to: .*name@example.com"),
        ({"to": f"{ANN} and {BOB}"}, "to: .*commas between"),
        ({"to": f'["{ANN}"'}, "to: .*commas between"),
        ({"to": 5}, "to: .*list of strings"),
        ({"to": {"name": "Ann"}}, "to: .*list of strings"),
        ({"to": {"email": ANN, "type": "bcc"}}, "to: .*list of strings"),
        ({"to": {"email": ANN, "address": BOB}}, "to: .*list of strings"),
        ({"to": [[[[[[[ANN]]]]]]]}, "to: .*flat list"),
        ({"cc": f"[{ANN}](mailto:{BOB})"}, "cc: .*shows one address and links to another"),
        ({"cc": f"<mailto:{BOB}|{ANN}>"}, "cc: .*shows one address and links to another"),
        ({"cc": f"{ANN} ({BOB})"}, "cc: .*two addresses"),
        ({"bcc": f"mailto:{ANN}?subject=Hi"}, "bcc: .*more than an address"),
        ({"bcc": f"[Ann](mailto:{ANN}?cc={BOB})"}, "bcc: .*name@example.com"),
        ({"bcc": f"mailto:?to={ANN}"}, "bcc: .*more than an address"),
        ({"bcc": f"mailto:bob%40x.example%2C{ANN}"}, "bcc: .*more than an address"),
        ({"bcc": f"Ann [mailto:?to={ANN}]"}, "bcc: .*name@example.com"),
        ({"in_reply_to": "18d2f0aa41c9be07"}, "in_reply_to: .*Message-ID header.*leave in_reply_to out"),
        ({"in_reply_to": "<18d2f0aa41c9be07>"}, "in_reply_to: .*Message-ID header"),
        ({"in_reply_to": "the last email"}, "in_reply_to: .*Message-ID header"),
        ({"in_reply_to": ANN}, "in_reply_to: .*not an address"),
        ({"in_reply_to": 12345}, "in_reply_to: .*Message-ID header"),
        ({"references": ["<1@x.example>", "thread-7"]}, "references: 'thread-7' is not a Message-ID"),
        ({"subject": "Two\nlines"}, "subject: give one line"),
        ({"subject": "null"}, "subject: .*not be blank"),
        ({"body": "None"}, "body: .*not be blank"),
        ({"body": ["Hello."]}, "body: .*one string"),
        ({"attachments": [{"filename": "a.pdf", "content": "QQ=="}]}, "attachments: give only the names"),
        ({"attachments": ["c.pdf"]}, "no file 'c.pdf'. You may attach: 'a.pdf'"),
        ({"from": BOB}, "'from' is not an argument. Use to, "),
    ],
)
def test_the_rest_is_refused_with_what_is_needed(arguments, needed):
    with pytest.raises(Invalid, match=needed):
        email(**arguments)


@pytest.mark.parametrize(
    "piece", ["[", "(", '"', "[a](", "<mailto:", "a ", "\\", " ", "[a@b]", "%80", "'a@b' ", "[mailto:"]
)
def test_a_long_run_of_marks_is_answered_quickly(piece):
    began = time.process_time()
    for field in ("to", "references"):
        with suppress(Invalid):
            email(**{field: f"x{piece * 20_000}"})
    assert time.process_time() - began < 2
