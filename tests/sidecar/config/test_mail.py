"""Which mailbox sends an email, and what each can carry."""

import os
import re
import tomllib
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendlatch import Attachment, canonical
from sendlatch.adapter.mime import bcc_header, render
from sendlatch.errors import Forbidden, Invalid, LimitExceeded
from sendlatch_sidecar.config import loading
from sendlatch_sidecar.config.mail import Mail
from sendlatch_sidecar.config.mailboxes import Barred
from sendlatch_sidecar.config.schema import Tenant
from sendlatch_sidecar.gate.capacity import check_capacity, encoded_size
from tests.support import ROOT, email

MAILBOXES = [
    {"name": "anyone", "senders": ["*"], "actors": ["ops"]},
    {"name": "company", "senders": ["*@acme.example", "ceo+news@acme.example"]},
    {"name": "sales", "senders": ["sales*@acme.example"], "actors": ["sales-*"]},
    {"name": "ceo", "senders": ["CEO@Acme.example"], "actors": ["assistant"]},
    {"name": "help-eu", "senders": ["help@acme.example"], "actors": ["*-eu"]},
    {"name": "help-us", "senders": ["help@acme.example"], "actors": ["*-us"]},
]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("sender", "actor", "answer"),
    [
        ("bot@acme.example", "agent", "company"),
        ("sales@acme.example", "sales-1", "sales"),
        ("sales@acme.example", "support", Barred),
        ("ceo@acme.example", "assistant", "ceo"),
        ("ceo@acme.example", "ops", Barred),
        ("Ceo@acme.example", "agent", Barred),
        ("ceo@acme.example", "Assistant", Barred),
        ("ceo+urgent@acme.example", "agent", Barred),
        ("ｃeo@acme.example", "agent", Barred),
        ("ceo+news@acme.example", "agent", "company"),
        ("bot+1@acme.example", "agent", "company"),
        ("help@acme.example", "bot-us", "help-us"),
        ("help@acme.example", "bot", Barred),
        ("a@other.example", "ops", "anyone"),
    ],
)
def test_the_narrowest_pattern_decides_and_a_bar_has_no_way_round(order, sender, actor, answer):
    mailboxes = Tenant(mail=MAILBOXES[::order]).mailboxes
    if answer is Barred:
        with pytest.raises(Barred):
            mailboxes.choose(sender, actor)
    else:
        assert mailboxes.choose(sender, actor).name == answer


def test_a_refusal_lists_only_the_senders_that_the_actor_may_use():
    with pytest.raises(Forbidden, match=r"only as ceo\+news@acme.example, \*@acme.example\.$"):
        Tenant(mail=MAILBOXES[1:]).mailboxes.choose("a@other.example", "agent")


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({"url": "smtp://relay.example:25", "username": "Secret-Token"}, "*@acme.example via relay.example:25"),
        ({"url": "smtps://bot%40acme.example@relay.example"}, "*@acme.example via relay.example as bot@acme.example"),
        ({"url": "resend:"}, "*@acme.example via Resend"),
        ({"url": "own:Secret-Token?key=Secret-Token"}, "*@acme.example via own"),
    ],
)
def test_a_mailboxs_name_holds_no_secret(keys, label):
    assert Mail(senders=["*@acme.example"], **keys).label == label


def test_a_mailbox_for_any_sender_is_named_after_its_server():
    labels = [Mail(senders=["*"], url=url).label for url in ("smtp://relay.example:25", "resend:", "maildir:/a/out")]
    assert labels == ["relay.example:25", "Resend", "maildir out"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('senders = "a@b.example"\n[[tenants.a.mail]]\nsenders = "a@b.example"', "two mailboxes as a@b.example"),
        ('senders = "a@b.example"\nactors = []', r"mail\[0\].actors"),
        ('senders = "a@b.example"\nehlo_name = "a\\r\\nRSET"', "ehlo_name: must be"),
        ('senders = "a@b.example"\nurl = "graph:"\noauth = { client_secret = "hunter2" }', "client_secret_file"),
        ('senders = "a@b.example"\nurl = "graph:"\noauth = { client_id = "c", client_secret_file = "s" }', "token_url"),
        ('senders = "a@b.example"\nurl = "smtp://bot:hunter2@[relay"', "url"),
    ],
)
def test_a_mistake_in_a_mailbox_is_named(tmp_path, keys, cause):
    (tmp_path / "c.toml").write_text(f"[[tenants.a.mail]]\n{keys}")
    with pytest.raises(Invalid, match=cause) as caught:
        loading.load(tmp_path / "c.toml")
    assert "hunter2" not in str(caught.value)


def test_a_name_is_the_same_however_an_editor_spells_it():
    assert Mail(name=" Sales\xa0Bu\u0308ro 👩\u200d🔧", senders="a@b.example").label == "Sales Büro 👩\u200d🔧"


def test_a_variable_reaches_each_mailbox(tmp_path, monkeypatch):
    monkeypatch.setenv("SENDLATCH_TENANTS__A__MAIL__PER_MINUTE", "5")
    (tmp_path / "c.toml").write_text("".join(f'[[tenants.a.mail]]\nsenders = "{n}@b.example"\n' for n in "xy"))
    assert [mail.per_minute for mail in loading.load(tmp_path / "c.toml").tenant("a").mail] == [5, 5]


@pytest.mark.parametrize(
    "recipe", re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/providers.md").read_text()), ids=len
)
def test_each_recipe_loads_and_has_its_providers_limits(recipe):
    (mail,) = Tenant(**tomllib.loads(recipe)["tenants"]["default"]).mail
    assert mail.capacity[1] >= 3 * 2**20


OAUTH = {"token_url": "http://127.0.0.1:1/token", "client_id": "c", "refresh_token_file": "r"}


@pytest.mark.parametrize(
    ("keys", "replaced"),
    [
        ({"url": "gmail:", "oauth": OAUTH, "username": "Bot@acme.example"}, True),
        ({"url": "gmail:", "oauth": {"service_account_file": "k"}, "username": "bot@acme.example"}, True),
        ({"url": "smtp://bot%40acme.example@smtp.gmail.com"}, True),
        ({"url": "smtp://bot%40acme.example@smtp-relay.gmail.com"}, False),
        ({"url": "gmail:", "oauth": {"service_account_file": "k"}}, False),
    ],
)
def test_one_gmail_account_sends_only_as_itself_and_the_aliases_that_are_listed(keys, replaced):
    tenant = Tenant(mail=keys | {"senders": ["*@acme.example", "alias@acme.example"]})
    mailboxes, (mail,) = tenant.mailboxes, tenant.mail
    assert mailboxes.sends(mail, "bot@acme.example", "agent") and mailboxes.sends(mail, "Alias@acme.example", "agent")
    if replaced:
        with pytest.raises(Forbidden, match="would replace"):
            mailboxes.choose("ceo@acme.example", "agent")
    else:
        assert mailboxes.choose("ceo@acme.example", "agent") is mail


def test_a_third_partys_transport_does_not_get_the_limits_of_ours():
    assert Mail(url="graph:", senders="a@b.example").capacity == (None, None)


def check(action, **keys):
    keys |= {"oauth": OAUTH} if keys.get("url") in ("gmail:", "graph:") else {}
    check_capacity(Mail(senders=["*@acme.example"], **keys), action, sum(map(len, canonical.chunks(action))))


_TEXT = st.text("a =.\n€😀", max_size=400)
_FILES = st.builds(
    Attachment,
    filename=st.text("aü😀", max_size=80),
    content=st.integers(0, 400).map(bytes),
    content_type=st.sampled_from(["image/png", "text/calendar; method=REQUEST; component=VEVENT"]),
)


@settings(max_examples=25)
@given(text=_TEXT, html=_TEXT, files=st.lists(_FILES, max_size=4), hidden=st.integers(0, 30))
def test_the_size_limit_is_exact_to_the_byte(text, html, files, hidden):
    action = email(text=text, html=html, bcc=[f"{number}@b.example" for number in range(hidden)])
    action.attachments.extend(files)
    size = len(bcc_header(action) + render(action, f"<{'a' * 32}@acme.example>", datetime.now(UTC)).mime)
    assert encoded_size(action) == size
    check(action, max_bytes=size)
    with pytest.raises(LimitExceeded, match="max_bytes"):
        check(action, max_bytes=size - 1)


def test_a_small_email_is_not_rendered(monkeypatch):
    monkeypatch.delattr("sendlatch.adapter.mime.render")
    check(email(), url="graph:")


def test_graph_takes_what_fits_a_request_of_4_mib_whatever_is_configured():
    check(email(attachments=Attachment(filename="a.bin", content=os.urandom(2_290_000))), url="graph:")
    with pytest.raises(LimitExceeded, match="3145728"):
        large = email(attachments=Attachment(filename="a.bin", content=os.urandom(2_300_000)))
        check(large, url="graph:", max_bytes="25MB")


def test_recipients_are_counted_once_each_against_the_providers_limit_or_ones_own():
    ses, people = "smtp://email-smtp.eu-west-1.amazonaws.com", [f"{number}@b.example" for number in range(50)]
    check(email(to=people, cc=people[0]), url=ses)
    check(email(bcc=people), url=ses, max_recipients=51)
    with pytest.raises(LimitExceeded, match=r"51 recipients.*takes 50"):
        check(email(bcc=people), url=ses)


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("Data.CSV", "text/csv; charset=utf-8", ""),
        ("photo.jpeg", "image/jpeg", ""),
        ("a.xml", "application/xml", ""),
        ("server.log", "text/plain", ""),
        ("data.custom", "text/x-custom", ""),
        ("a.pdf", "application/octet-stream", ""),
        ("", "image/png", "nameless"),
        ("data.txt", "text/csv", r"\.csv"),
        ("report", "application/pdf", r"\.pdf"),
    ],
)
def test_a_file_that_resend_would_drop_is_refused(name, kind, cause):
    action = email()
    action.attachments.add(filename=name, content_type=kind, content=b"1")
    check(action, url="smtp://127.0.0.1")
    if cause:
        with pytest.raises(Invalid, match=cause):
            check(action, url="resend:")
    else:
        check(action, url="resend:")


@pytest.mark.parametrize("url", ["gmail:", "graph:", "resend:"])
def test_a_name_without_a_copy_is_refused_where_there_is_no_envelope(url):
    action = email()
    action.shown_to.add(address="named@example.com")
    check(action, url="smtp://127.0.0.1")
    with pytest.raises(Invalid, match="not to get this email"):
        check(action, url=url)
