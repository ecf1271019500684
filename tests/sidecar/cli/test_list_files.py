"""Lists as people and spreadsheets save them, and entries as people type them."""

from io import BufferedReader, BytesIO

import pytest

from sendlatch.errors import Invalid
from sendlatch_sidecar.cli.list_file import BadRow, ListFile
from sendlatch_sidecar.screening.listing import as_typed, entry_of

JANE, JOE = "jane@example.com", "joe@example.org"
TABLE = f"Name,E-mail,Note\nJané,{JANE},x\nJoe,{JOE},y\n"


def read(saved, *columns):
    """Its entries, with the line number in place of each bad row."""
    file = BufferedReader(BytesIO(saved if isinstance(saved, bytes) else saved.encode()))
    return [item.line if isinstance(item, BadRow) else item for item in ListFile(file, columns)]


@pytest.mark.parametrize(
    ("typed", "entry"),
    [
        *((one, JANE) for one in ["Jane@EXAMPLE.com", f" {JANE}.\xa0", f"Doe, Jane <{JANE}>", f'"Doe, J" <{JANE}>']),
        *((one, JANE) for one in [f"mailto:{JANE}?subject=Stop", "MAILTO:jane%40example.com", f"<mailto:{JANE}>"]),
        *((one, JANE) for one in [f"'{JANE}", f"'{JANE}'", f"SMTP:{JANE}", f"\u200b{JANE}\u200e", f"{JANE} (Jane);"]),
        *((one, "example.com") for one in ["Example.COM.", "@example.com", "*@example.com", "*.example.com"]),
        ("o'brien+Tag@Faß.example", "o'brien+tag@xn--fa-hia.example"),
        ("o\u2019brien@example.com", "o'brien@example.com"),
        ("@bücher.example", "xn--bcher-kva.example"),
        ("WWW.example.com", "example.com"),
        ("@www.example.com", "www.example.com"),
        (f"\u201c{JANE}\u201d", JANE),
        ("\uff4aane\uff20example\uff0ecom", JANE),
        ("@corp.lan", "corp.lan"),
        ("herokuapp.com", "herokuapp.com"),
    ],
)
def test_an_entry_is_read_as_people_type_it(typed, entry):
    assert entry_of(typed) == entry_of(as_typed(entry)) == entry


@pytest.mark.parametrize(
    "typed",
    [
        *["", "jane", "jane.doe", "jane@", "@", "*", "*@*", "@com", "co.uk", "j*@example.com", "jane@@example.com"],
        *["jane doe@example.com", f"{JANE}, {JOE}", "https://example.com/", "10.0.0.1", "a.b.c.d.e.f.com", "a" * 9999],
    ],
    ids=lambda typed: typed[:20],
)
def test_what_is_not_one_address_or_one_registered_domain_is_refused(typed):
    with pytest.raises(Invalid):
        entry_of(typed)


@pytest.mark.parametrize(
    "saved",
    [
        f"{JANE}\n{JOE}",
        f"\ufeff{JANE}\r\n\r\n  {JOE}\xa0\r\n\x1a",
        f"Email\r{JANE}\r{JOE}\r",
        f"# Asked us to stop, twice\n{JANE}  # by phone\n#old@example.com\n{JOE},by post\n",
        f'"Doe, Jane" <{JANE}>\nBloggs, Joe <{JOE}>\n',
        f'"{JANE}"\n"""Joe"" <{JOE}>"\n',
        f"{JANE}; {JOE}",
        f"{JANE} {JOE}",
        f"{JANE},550 <{JANE}>: unknown\n{JOE},550 {JOE} is gone\n",
        f"Doe, Jane <{JANE}>; Bloggs, Joe <{JOE}>",
        f"jane\uff20example\uff0ecom\n{JOE}\n",
        f"Email,Was,Is\n{JANE},subscribed,unsubscribed\n{JOE},subscribed,cleaned\n",
        f"- {JANE}\n\u2022\t{JOE}\n",
        f"1. {JANE}\n2) {JOE}\n",
        f'Name,Email\nJane,="{JANE}"\nJoe,"=""{JOE}"""\n',
        TABLE,
        TABLE.encode("cp1252"),
        TABLE.replace(JOE, f"\xa0{JOE}").encode("cp1252"),
        TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "sep=;\n" + TABLE.replace(",", ";"),
        "Exported by ana@acme.example,,\n,,\n" + TABLE + "\ufeffName,E-mail,Note\n",
        f"Doe, Jane;{JANE}\nBloggs, Joe;{JOE}\n",
        f"#,Email\n#1,{JANE}\n#2,{JOE}\n",
        f"Jane,{JANE}\n{JOE},Joe\n",
        f'Note,Email\n"two\nlines",{JANE}\n"said ""stop""", "{JOE}"\n',
        f'Name,Email\n"Jane,{JANE}\n"Joe",{JOE}\n',
        f"Email,Note\n{JANE},boss@example.com\n{JOE},by post\n",
        f"Email,Email opt-in,Site\n{JANE},no,https://example.com\n{JOE},no,https://example.org\n",
    ],
    ids=repr,
)
def test_a_list_is_read_however_it_was_saved(saved):
    assert read(saved) == [JANE, JOE]


@pytest.mark.parametrize(
    ("saved", "found"),
    [
        (f"{JANE}\nnobody\njane,doe@example.com\njane@gmail\n@example.net\n{JOE}", [JANE, 2, 3, 4, "example.net", JOE]),
        (f"jane@@example.com\n{JOE}\n", [1, JOE]),
        (f"{JANE},or ann@example.com\n{JOE},by post\n", [JANE, 1, JOE]),
        ("o\u2019brien@example.com\n", ["o'brien@example.com"]),
        (
            'Firm,Site\nA,https://www.a.example/\nB,www.b.example\nC,https://hub.example/c\nD,"HTTP://d.example"\n',
            ["a.example", "b.example", 4, "d.example"],
        ),
        (f"Email\nnobody\n{JOE}\n", [2, JOE]),
        (f"Name,Email\nAnn,\nBo,#N/A\nJoe,{JOE}\n{JANE},Jane\nTotal: 4\n", [2, 3, JOE, 5, 6]),
        (f"jané@example.com\n{JOE}\n".encode("cp1252"), [1, JOE]),
        (f'Email,Note\n{JANE},"big\nann@example.com,5"\n{JOE},x\n', [JANE, 2, JOE]),
    ],
    ids=repr,
)
def test_a_bad_row_is_named_by_its_line_and_spoils_no_other(saved, found):
    assert read(saved) == found


@pytest.mark.parametrize(
    ("saved", "why"),
    [
        (f"Email,Owner\n{JANE},{JOE}\n", r"1 \('Email'\) has addresses, and column 2 \('Owner'\) has addresses"),
        (f"{JANE},{JOE}\nann@example.com,{JOE}\n", "column 2 has addresses"),
        (f"Email,Company\n{JANE},example.com\n", "has domains. A domain stops mail to everyone"),
        (f"{JANE};example.com\n{JOE};example.org\n", "column 2 has domains"),
        ("Email,Other email\n" + f"{JANE},\n" * 300 + f"{JANE},{JOE}\n", "On line 302"),
        (b"PK\x03\x04\x14\0", "xlsx"),
        (TABLE.encode("utf-16-le"), "not text"),
        ("Name,Phone\nJane,555\n", "No address or domain"),
        (f"Stop these\n{JANE} 2030-01-07\n", "Line 2 .* a cell of its own"),
        (f"Email,Status\n{JANE},Subscribed\n{JOE},unsubscribed\n", r"2 \('Status'\) has both subscribed and"),
        ("", "no address"),
        ("Email\n", "no address"),
        ("x" * 2**20, "own line"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_file_that_could_mean_two_things_or_none_says_why(saved, why):
    with pytest.raises(Invalid, match=why):
        read(saved)


def test_what_is_left_of_an_address_does_not_close_a_public_provider():
    cut = f"Email\n{JANE}\ngmail.com\n@Yahoo.co.uk\nrival.example\n*@hotmail.com\n{JOE}\n"
    assert read(cut) == [JANE, 3, 4, "rival.example", "hotmail.com", JOE]
    assert read(f"* {JANE}\n* gmail.com\n* *@hotmail.com\n") == [JANE, 2, "hotmail.com"]
    assert read("Domain\ngmail.com\n@yahoo.co.uk\n") == ["gmail.com", "yahoo.co.uk"]


def test_columns_can_be_named_by_heading_or_number():
    saved = f"Email,Owner,Company\n{JANE},{JOE},example.net\n"
    assert [read(saved, "email"), read(saved, "2", "Company")] == [[JANE], [JOE, "example.net"]]
    assert read(saved, "all") == [JANE, JOE, "example.net"]
    with pytest.raises(Invalid, match=r"3 \('Company'\)"):
        read(saved, "4")
