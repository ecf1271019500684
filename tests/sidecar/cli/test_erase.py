"""`erase`, mostly beside a sidecar that is serving."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import closing
from unittest.mock import Mock

import httpx
import psycopg
import pytest

from sendlatch import Attachment
from sendlatch.errors import SendlatchError
from sendlatch.testing import LocalGate
from sendlatch.v1.gate_pb2 import GetRequest
from sendlatch_sidecar.cli.erase import erase as erase_here
from sendlatch_sidecar.runtime.committer import Committer
from sendlatch_sidecar.store import open_store
from sendlatch_sidecar.store.interface import Store
from sendlatch_sidecar.store.terms import Terms
from sendlatch_sidecar.workers.erasure import eraser
from tests.release.deployment import FIXTURES
from tests.support import approved, cli, denial, email, events, eventually, need, state
from tests.support.clock import Wrapped

pytestmark = pytest.mark.slow
ZEBRA = "zebra@x.example"


def erase(gate, address=ZEBRA, *flags, **options):
    store = gate.arguments[1] if gate.arguments[:1] == ["--store"] else ""
    return cli("erase", address, "--config", gate.config, "--store", store, *flags, **options)


def outcome(gate, *flags, address=ZEBRA):
    return json.loads(erase(gate, address, "--json", *flags))


def ids(*grants):
    return sorted(grant.id for grant in grants)


def file(word):
    return Attachment(filename="a.txt", content_type="text/plain", content=f"{word} ".encode() * 3000)


def stored(url, request=None):
    """The bytes of the store's files. Of PostgreSQL's, all but the write-ahead log."""
    if url.startswith("sqlite:"):  # By another process, since closing a file drops this one's locks on it.
        return subprocess.check_output(["sh", "-c", 'cat "$0" "$0"-wal || :', url.removeprefix("sqlite:")]).lower()
    postgres = request.getfixturevalue("postgres")
    postgres.sql("CHECKPOINT")
    ((number,),) = postgres.sql("SELECT oid FROM pg_database WHERE datname = current_database()", url)
    return b"".join(path.read_bytes() for path in (postgres.folder / f"data/base/{number}").iterdir()).lower()


def theirs(**fields):
    usual = {"to": "Zebra Name <Zebra@x.example>", "subject": "Zebra subject", "text": "zebra text"}
    return email(**usual | fields)


def test_a_person_leaves_the_store_and_its_files_while_it_is_served_and_the_proofs_hold(store_url, request, tmp_path):
    with LocalGate(store=store_url) as gate:
        agent, adapter, reviewer = gate.agent, gate.adapter, gate.reviewer
        others = [
            approved(gate, email(to=["aquagga@x.example", "quagga@x.example.org"], attachments=file("shared"))),
            *(agent.request(email(text=f"Filler {number}" * number)) for number in range(40)),
        ]
        action = theirs(html="<p hidden>zebra flag</p>" + "<p>zebra blob</p>" * 1000, task=f"welcome {ZEBRA}")
        action.attachments.extend([file("zebra"), file("shared")])
        sent = approved(gate, action, key=f"hello-{ZEBRA}", note="zebra note", context=["zebra context"])
        adapter.report(adapter.consume(sent.id, action), "accepted", f"250 <{ZEBRA}> Zebra subject")
        cli("audit", "receipt", sent.id, "-o", tmp_path / "before.jws", gate=gate)
        (tmp_path / "email.json").write_text(cli("show", sent.id, "--json", gate=gate))
        rejected = agent.request(theirs(to="bob@y.example", cc=ZEBRA), "zebra subject")
        reviewer.reject(rejected.id, f"Not to {ZEBRA}.")
        waiting = [
            approved(gate, theirs(to="bob@y.example", bcc=["a@y.example", "b@y.example", "zebra+news@x.example"])),
            agent.request(theirs(to="bob@y.example", reply_to=ZEBRA)),
            agent.request(email(), context=[b"From: ZEBRA@x.example\r\n\r\n" + b"zebra wrote " * 1000]),
        ]
        draft = agent.request(theirs())
        edit = reviewer.approve(draft.id, draft.fingerprint, edited=theirs(to="typo@y.example", task=draft.task))
        out = approved(gate, theirs())
        claim = adapter.consume(out.id, out.fingerprint)
        reviewer.suppress("zebra+news@x.example", note="zebra asked")
        with closing(open_store(store_url)) as store:
            eventually(lambda: not store.word_index.backlog())
        if store_url.startswith("postgres"):
            request.getfixturevalue("postgres").sql("ANALYZE", store_url)

        before, planned = events(reviewer), outcome(gate, address="Z <mailto:ZEBRA@X.example>")
        assert events(reviewer) == before and b"zebra" in stored(store_url, request)
        done = outcome(gate, "--yes")
        assert done == planned | {"done": True}
        assert done["erased"] == ids(sent, rejected, *waiting, draft, edit, out)
        assert (done["revoked"], done["may_arrive"]) == (ids(*waiting, edit, out), [out.id])
        assert b"zebra" not in stored(store_url, request)

        assert not list(reviewer.list(search="zebra"))
        assert [reviewer.get(one.id).action for one in others] == [one.action for one in others]
        assert (state(gate, others[0]), denial(adapter, waiting[0])) == ("APPROVED", "REVOKED")
        assert adapter.report(claim, "refused", f"550 5.1.1 <{ZEBRA}>: no such user, Zebra").state.name == "FAILED"
        again = agent.request(action, f"hello-{ZEBRA}")
        assert (again.id, again.duplicate, again.state.name) == (sent.id, True, "SENT")
        assert agent.call(GetRequest(key="zebra subject")).grant.id == rejected.id
        before = events(reviewer)
        assert "no email to erase" in erase(gate, ZEBRA, "--yes") and events(reviewer) == before
        assert b"zebra" not in stored(store_url, request) and "zebra" not in gate.log.lower()
        assert agent.request(theirs()).rule == "sendlatch:suppression"

        key = ("--key", gate.folder / "signing.pub")
        cli("audit", "export", "-o", tmp_path / "export.jsonl", gate=gate)
        cli("audit", "verify", tmp_path / "export.jsonl", *key, "--checkpoints", gate.folder / "checkpoints.jws")
        cli("audit", "receipt", sent.id, "-o", tmp_path / "after.jws", gate=gate)
        for receipt in ("before.jws", "after.jws"):
            cli("audit", "verify", tmp_path / receipt, *key, "--action", tmp_path / "email.json")
        assert "restored" not in {event["kind"] for event in events(reviewer)}


@pytest.fixture(scope="module")
def gate():
    with LocalGate(web=True) as gate:
        yield gate


def test_what_an_address_only_sent_or_is_mentioned_in_is_listed_and_kept_until_asked_for(gate):
    sent = gate.agent.request(email(sender="okapi@x.example", reply_to="okapi@x.example"))
    mentions = [
        gate.agent.request(email(attachments=file("okapi@x.example"))),
        gate.agent.request(email(), note="For okapi@x.example"),
    ]
    said = erase(gate, "okapi@x.example", "--yes")
    assert all(word in said for word in (*ids(sent, *mentions), "--sent", "--mentions", "Backups", "Maildirs"))
    assert {state(gate, one) for one in (sent, *mentions)} == {"PENDING"}
    assert outcome(gate, "--yes", "--sent", address="okapi@x.example")["erased"] == [sent.id]
    assert outcome(gate, "--yes", "--mentions", address="okapi@x.example")["erased"] == ids(*mentions)


def invitation(description=""):
    lines = ["BEGIN:VCALENDAR", "BEGIN:VEVENT", "UID:1", "DTSTART:20270105T090000Z", f"DESCRIPTION:{description}"]
    return "\r\n".join([*lines, "ATTENDEE:mailto:lemur@zoo.exa\r\n mple", "END:VEVENT", "END:VCALENDAR", ""]).encode()


def test_an_address_is_found_in_a_file_whose_bytes_do_not_spell_it(gate):
    saved = b"From: a@y.example\r\nContent-Transfer-Encoding: base64\r\n\r\n" + b64encode(b"Ask lemur@zoo.example")
    files = [
        ("a.ics", "text/calendar", invitation()),
        ("a", "application/octet-stream", invitation("long " * 3000)),
        ("a.eml", "application/octet-stream", saved),
        ("a.txt", "text/plain; charset=utf-16", "lemur@zoo.example".encode("utf-16")),
        ("a.html", "text/html", b"lemur&#64;zoo&#46;example"),
    ]
    grants = [
        gate.agent.request(email(attachments=Attachment(filename=name, content_type=kind, content=content)))
        for name, kind, content in files
    ]
    grants.append(gate.agent.request(email(html="".join(f"&#{ord(one)};" for one in "lemur@zoo.example"))))
    found = outcome(gate, address="lemur@zoo.example")
    assert (found["erased"], found["kept_as_mentioned"]) == (ids(*grants[:2]), ids(*grants[2:]))


def test_no_page_goes_on_showing_an_erased_draft_that_gave_a_campaign_its_template(gate):
    text = "Hello {}, your order has left our warehouse today and should be with you by the end of the week."
    first, *_ = (
        gate.agent.request(email(to=f"{name}@x.example", text=text.format(name.title()), task="orders"))
        for name in ("tapir", "ann", "bob", "cy")
    )
    with httpx.Client(base_url=gate.url, trust_env=False, follow_redirects=True) as browser:
        browser.post("/login", data={"token": gate.tokens["reviewer"]})
        campaign = "/task?tenant=default&task=orders"
        assert "tapir" in browser.get(campaign).text
        erase(gate, "tapir@x.example", "--yes")
        pages = [browser.get(path).raise_for_status().text for path in ("/", campaign, f"/grants/{first.id}")]
    assert "ann@x.example" in pages[1] and "An operator erased" in pages[2]
    assert "tapir" not in "".join(pages).lower()


def test_the_digests_of_their_words_leave_the_full_text_index():
    def terms_left():
        with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db:
            ((key,),) = db.execute("SELECT digest_key FROM indexing")
            index = b"".join(block for (block,) in db.execute("SELECT block FROM full_text_data"))
        return [term for term in Terms(key)._starts("xylophonemarimbas")[3:] if term[2:].encode() in index]

    with LocalGate() as gate:  # Its own, since other emails' digests can match by chance.
        gate.agent.request(email(to="ibex@x.example", text="xylophonemarimbas"))
        eventually(terms_left)
        erase(gate, "ibex@x.example", "--yes")
        assert not terms_left()


def test_cut_short_after_any_commit_another_run_finishes(gate, monkeypatch):
    submit = Committer.submit
    monkeypatch.setattr(eraser, "_LOT", 1)
    for allowed in range(7):
        address, commits = f"gnu{allowed}@x.example", iter([submit] * allowed)
        draft = gate.agent.request(email(to=address, text="gnu words"), f"key-{address}")
        gate.reviewer.approve(draft.id, draft.fingerprint, edited=email(text="gnu words", task=draft.task))
        with monkeypatch.context() as cut, pytest.raises((SystemExit, SendlatchError)):
            cut.setattr(Committer, "submit", lambda *given, left=commits: (next(left, None) or sys.exit())(*given))
            cut.setattr(eraser.Eraser, "_clear_files", sys.exit)
            erase_here(address, yes=True, config=gate.config)
        erase_here(address, yes=True, config=gate.config)
        left = stored(f"sqlite:{gate.folder}/sendlatch.db")
        assert b"gnu words" not in left and address.encode() not in left


def test_an_edit_that_is_made_meanwhile_is_erased_too(gate, monkeypatch):
    draft, read, edits = gate.agent.request(email()), eraser.Survey.read, []

    def read_and_be_overtaken(survey, step, states=()):
        read(survey, step, states)
        if not states:
            action = email(reply_to="yak@x.example", task=draft.task)
            edits.append(gate.reviewer.approve(draft.id, draft.fingerprint, edited=action))

    monkeypatch.setattr(eraser.Survey, "read", read_and_be_overtaken)
    erase_here("yak@x.example", yes=True, config=gate.config)
    assert (state(gate, edits[0]), gate.reviewer.get(edits[0].id).purged) == ("REVOKED", True)


def test_a_reader_that_keeps_the_text_in_the_files_is_an_error(gate, monkeypatch):
    monkeypatch.setattr(eraser, "_MAX_HELD_UP_SECONDS", 0.2)
    gate.agent.request(email(to="emu@x.example"))
    with closing(sqlite3.connect(gate.folder / "sendlatch.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM grants").fetchall()
        with pytest.raises(SendlatchError, match=r"not complete.*still in the store's files"):
            erase_here("emu@x.example", yes=True, config=gate.config)


def test_an_email_that_the_mailer_has_in_hand_is_not_tried_again_and_its_reply_is_kept_nowhere(smtp, monkeypatch):
    arrived, answer = threading.Event(), threading.Event()

    async def refuse_the_account(*_):
        arrived.set()
        await asyncio.to_thread(answer.wait, 60)
        return f"550 5.4.5 Too many messages: <{ZEBRA}> Zebra subject"

    monkeypatch.setattr(smtp, "handle_DATA", refuse_the_account)
    with LocalGate(mail=smtp.url, config='[times]\nretry = "100ms"') as gate:
        grant = approved(gate, theirs(), send=True)
        assert arrived.wait(60)
        assert outcome(gate, "--yes")["may_arrive"] == [grant.id]
        answer.set()
        eventually(lambda: state(gate, grant) == "REVOKED")
        files = f"sqlite:{gate.folder}/sendlatch.db"
        eventually(lambda: b"too many messages" in stored(files))  # The pause.
        assert b"zebra" not in stored(files) and gate.reviewer.get(grant.id).claim == 1


def test_a_store_of_someones_own_is_erased_through_the_released_interface(gate, monkeypatch, capsys):
    class Released(Wrapped):
        def __getattr__(self, name):
            return getattr(self.store, name) if hasattr(Store, name) else object.__getattribute__(self, name)

    grant = approved(gate, email(to="koala@x.example", attachments=file("koala")), key="koala")
    monkeypatch.setattr(
        "sendlatch_sidecar.cli.erase.open_existing", lambda config, upgrade: Released(open_store(config.store))
    )
    erase_here("koala@x.example", yes=True, config=gate.config)
    assert "which this store cannot list" in capsys.readouterr().out
    assert (gate.reviewer.get(grant.id).purged, gate.agent.request(grant.action, "koala").id) == (True, grant.id)


def test_tables_that_an_open_transaction_keeps_from_being_rewritten_are_named(postgres, monkeypatch):
    monkeypatch.setattr("sendlatch_sidecar.store.postgres_vacuum._TRIES", 3)
    with closing(open_store(url := postgres.new_database())) as store, psycopg.connect(url) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert "contents" in store.compact()


def test_a_role_that_may_not_rewrite_the_tables_does_not_wait_for_them(postgres, monkeypatch):
    role = (url := postgres.new_database()).rpartition("/")[2]
    open_store(url).close()
    postgres.sql(f"CREATE ROLE {role} LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}", url)
    monkeypatch.setattr("sendlatch_sidecar.store.postgres_vacuum._soon", soon := Mock(return_value=True))
    with closing(open_store(url.replace("postgres@", f"{role}@"))) as store:
        assert "contents" in store.compact() and soon.call_count == 1


def test_erasing_from_a_backup_prints_only_json_although_it_is_recovered_first(gate, tmp_path):
    grant = gate.agent.request(email(to="dodo@x.example"))
    cli("store", "backup", backup := tmp_path / "backup.db", "--config", gate.config)
    store = ("--json", "--config", gate.config, "--store", f"sqlite:{backup}")
    assert json.loads(cli("erase", "dodo@x.example", "--yes", *store))["erased"] == [grant.id]
    assert json.loads(cli("store", "recover", *store)).keys() == {"recovered"}
    assert b"dodo" not in stored(f"sqlite:{backup}") and state(gate, grant) == "PENDING"


def test_the_releases_store_is_erased_with_no_sidecar_and_a_damaged_grant_is_reported():
    gate = LocalGate()
    shutil.copy(FIXTURES / "sqlite/store.db", path := gate.folder / "sendlatch.db")
    known = json.loads((FIXTURES / "sqlite/manifest.json").read_text())["store"]["grants"]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE grants SET record = x'ff' WHERE id = ?", (known["rejected"]["id"],))
    done = outcome(gate, "--yes", address="failed@client.example")
    assert done["erased"] == [known["failed"]["id"]]
    assert stored(f"sqlite:{path}").count(b"failed@client.example") == done["events"]
    assert known["rejected"]["id"] in erase(gate, "rejected@client.example", "--yes", status=1)
    gate.__exit__()


@pytest.mark.parametrize("given", ["x.example", "zoe", "@acme.com", "*@x.example", "a@x.example, b@x.example", ""])
def test_only_one_persons_address_is_taken(gate, given):
    assert "domain" not in erase(gate, given, "--yes", status=1)


def test_a_database_that_holds_no_store_is_refused_and_left_empty(gate, postgres):
    url = postgres.new_database()
    assert "No sidecar has used" in cli("erase", ZEBRA, "--yes", "--config", gate.config, "--store", url, status=1)
    assert not postgres.sql("SELECT 1 FROM pg_tables WHERE schemaname = 'public'", url)


def test_a_task_that_is_named_after_a_longer_address_is_no_mention(gate):
    gate.agent.request(email(to="mary.lynx@x.example", task="welcome-Mary.lynx@x.example"))
    theirs = gate.agent.request(email(task="welcome-lynx@x.example"))
    assert outcome(gate, "--mentions", address="lynx@x.example")["erased"] == [theirs.id]


def test_run_as_root_it_leaves_no_file_that_the_stores_owner_cannot_use(gate, tmp_path):
    need(os.geteuid() == 0, "root, to give a file away")
    os.chown(shutil.copy(FIXTURES / "sqlite/store.db", tmp_path), 4321, 4321)
    erase_here(ZEBRA, yes=True, config=gate.config, store=f"sqlite:{tmp_path}/store.db")
    assert {path.name: path.stat().st_uid for path in tmp_path.iterdir()} == {"store.db": 4321, ".store.db.heads": 4321}
