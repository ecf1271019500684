from pathlib import Path

import pytest

from sendlatch import compose
from sendlatch.errors import Invalid

JANE, JOE = ("", "jane@example.com"), ("", "joe@example.com")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ('"Doe, Jane" <jane@example.com>', [("Doe, Jane", JANE[1])]),
        ("jane@example.com, joe@example.com", [JANE, JOE]),
        ("jane@example.com; joe@example.com;", [JANE, JOE]),
        ("jane@example.com\r\njoe@example.com\r\n", [JANE, JOE]),
        (["\xa0jane@example.com ", "< joe@example.com >"], [JANE, JOE]),
        ("mailto:jane@example.com", [JANE]),
        ("User+tag@Example.COM", [("", "User+tag@example.com")]),
        ("Pat O'Brien <o'brien@example.com>", [("Pat O'Brien", "o'brien@example.com")]),
        ("Jane (Sales, EU) <jane@example.com>", [("Jane (Sales, EU)", JANE[1])]),
        ("jane@example.com (Jane)", [("Jane", JANE[1])]),
        ("jane@example.com <jane@example.com>", [(JANE[1], JANE[1])]),
        (r'"Jane \"JD\" Doe" <jane@example.com>', [('Jane "JD" Doe', JANE[1])]),
        ("jane@faß.example", [("", "jane@xn--fa-hia.example")]),
    ],
)
def test_addresses_are_read_as_people_type_them(typed, expected):
    assert [(box.name, box.address) for box in compose(to=typed).to] == expected


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"to": "a@x.example)<b@y.example>"}, "to: .* unmatched"),
        ({"to": "a@x.example <b@y.example>"}, "two addresses"),
        ({"to": "a@x.example b@y.example"}, "commas between"),
        ({"cc": "Doe, Jane <jane@example.com>"}, "cc: 'Doe' is not an email address.*quotes"),
        ({"sender": "a@x.example, b@x.example"}, "one sender"),
        ({"subject": 5}, "subject: expected a string"),
        ({"subject": b"bytes"}, "subject: expected a string"),
        ({"to": 5}, "to: "),
        ({"to": [None]}, "to: expected a string"),
        ({"text": "\ud800"}, "text: .*surrogate"),
        ({"headers": ["List-Id"]}, "headers: "),
        ({"attachments": ["/etc/passwd"]}, "pathlib.Path"),
        ({"attachments": [Path("no-such-file")]}, "cannot read no-such-file"),
        ({"body": "Hello"}, "no field 'body'.*text"),
    ],
)
def test_ambiguous_or_mistyped_input_is_refused_by_name(fields, cause):
    with pytest.raises(Invalid, match=cause):
        compose(**fields)


def test_a_file_gets_its_name_and_type(tmp_path):
    for name in ("a.pdf", "b.tar.gz"):
        (tmp_path / name).write_bytes(b"\0")
    files = compose(attachments=sorted(tmp_path.iterdir())).attachments
    assert [(f.filename, f.content_type) for f in files] == [
        ("a.pdf", "application/pdf"),
        ("b.tar.gz", "application/octet-stream"),
    ]
