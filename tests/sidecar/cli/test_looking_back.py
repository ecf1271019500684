"""What an auditor, and someone who tunes a policy, do at a terminal."""

import csv
import io
import json
from datetime import UTC, datetime
from tempfile import TemporaryFile
from types import SimpleNamespace

import httpx
import pytest

from sendlatch import Attachment
from sendlatch.testing import LocalGate, free_port
from sendlatch_sidecar.audit import keys, matching
from sendlatch_sidecar.audit.kinds import RECEIPT
from tests.support import cli, email, environment, events, eventually, forked
from tests.support.policy import rule

pytestmark = pytest.mark.slow
FORMULA = '=HYPERLINK("https://elsewhere.example")'
INVITATION = (
    b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:test\r\nMETHOD:REQUEST\r\nBEGIN:VEVENT\r\nUID:1\r\n"
    b"DTSTAMP:20270101T090000Z\r\nDTSTART:20270105T090000Z\r\nSUMMARY:Kick-off\r\n"
    b"ORGANIZER:mailto:bot@acme.example\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
)
KINDS = {
    "plain": {"text": "From here\r\non. \n\n"},
    "blind": {"cc": "bo@acme.example", "bcc": ["Bö <bo@acme.example>", "audit@acme.example"]},
    "only blind": {"to": [], "bcc": "audit@acme.example"},
    "non-ASCII": {"to": '"Zoë, Müller" <zoë@bücher.example>', "subject": "Grüße 你好 " * 9, "text": "Größe 🙂"},
    "files": {
        "html": '<p>All green.</p><img src="cid:logo">',
        "attachments": [
            Attachment(filename="Übersicht.bin", content_type="application/octet-stream", content=bytes(range(256))),
            Attachment(filename="logo.png", content_type="image/png", content=b"PNG", content_id="logo", inline=True),
            Attachment(filename="old.eml", content_type="message/rfc822", content="Subject: ö\r\n\r\nHi\r\n".encode()),
        ],
    },
    "invitation": {
        "attachments": [Attachment(filename="i.ics", content_type="text/calendar; method=REQUEST", content=INVITATION)]
    },
    "thread": {"in_reply_to": "<a@client.example>", "headers": {"List-Unsubscribe": "<https://acme.example/u>"}},
}


def eml(gate, grant):
    with TemporaryFile() as nothing, TemporaryFile() as output, TemporaryFile() as errors:
        files = {"stdin": nothing, "stdout": output, "stderr": errors}
        process = forked.launch(
            [*forked.COMMAND, "show", grant.id, "--eml"], env=environment(gate, "reviewer"), **files
        )
        assert process.wait(60) == 0
        output.seek(0)
        return output.read()


@pytest.mark.parametrize("kind", KINDS)
def test_the_eml_is_what_the_server_got_and_verifies_until_a_byte_changes(gate, smtp, tmp_path, kind):
    draft = gate.agent.request(email(), send=True)
    edit = gate.reviewer.approve(draft.id, draft.fingerprint, edited=email(task=draft.task, **KINDS[kind]))
    assert gate.agent.wait(edit.id).state.name == "SENT"
    saved, receipt, key = tmp_path / "sent.eml", tmp_path / "receipt.jws", gate.folder / "signing.pub"
    saved.write_bytes(copy := eml(gate, edit))
    assert copy[copy.index(b"From: ") :] == smtp.received[0].data
    cli("audit", "receipt", edit.id, "-o", receipt, gate=gate)
    matched = json.loads(cli("audit", "verify", receipt, "--key", key, "--action", saved, "--json"))["matched"]
    assert (matched != "delivered" and b"audit@acme" in copy) or "bcc" not in KINDS[kind]

    claims = keys.verify(receipt.read_text(), keys.load_public(key), RECEIPT)
    substance = [
        b"bot@",
        b"team@",
        b"audit@",
        b"Week",
        b"green",
        b"here",
        b"AAECAw",
        b"UE5H",
        b"Hi\r",
        b"QkVHSU46",
        b"Gr",
    ]
    places = [at for at in range(len(copy)) if copy.startswith(tuple(substance), at)]
    assert len(places) >= 2
    for at in places:
        assert matching.match(copy[:at] + b"x" + copy[at + 1 :], claims) is None, copy[at : at + 20]


def test_an_email_that_never_went_says_so_in_its_file(gate):
    grant = gate.reviewer.reject(gate.agent.request(email()).id)
    assert eml(gate, grant).startswith(b"X-Sendlatch-Status: This draft was never sent. The grant is REJECTED.\r\n")
    assert "only one of --json and --eml" in cli("show", grant.id, "--eml", "--json", gate=gate, status=1)


@pytest.fixture(scope="module")
def lived():
    address = f"127.0.0.1:{free_port()}"
    with LocalGate(env={"SENDLATCH_METRICS": address}) as gate:
        gate.tokens |= {name: gate.add_token(name, role) for name, role in (("alice", "reviewer"), ("eve", "viewer"))}
        empty = json.loads(cli("stats", "--json", gate=gate)), cli("stats", gate=gate)
        names = ["approved", "edited", "rejected", "changes", "stopped", "withdrawn", "waiting"]
        asked = {name: gate.agent.request(email(to=f"{name}@client.example", subject=FORMULA)) for name in names}
        past = SimpleNamespace(**asked)
        gate.client(gate.tokens["alice"]).approve(past.approved.id, past.approved.fingerprint)
        gate.reviewer.approve(past.edited.id, past.edited.fingerprint, edited=email(task=past.edited.task))
        gate.reviewer.reject(past.rejected.id)
        gate.reviewer.request_changes(past.changes.id, "Shorter.")
        gate.reviewer.reject(gate.agent.request(email(), revises=past.changes.id).id)
        gate.reviewer.revoke(past.stopped.id)
        gate.agent.revoke(past.withdrawn.id)
        yield SimpleNamespace(gate=gate, past=past, empty=empty, metrics=f"http://{address}/metrics")


@pytest.mark.unforked
def test_list_answers_who_approved_the_email_to_this_person_that_day(lived):
    gate, grant = lived.gate, lived.past.approved

    def listed(*arguments, zone="UTC", status=0):
        return cli("list", *arguments, env=environment(gate, "eve") | {"TZ": zone}, status=status)

    (line,) = listed("--search", "approved@client.example", "--since", "yesterday", "--until", "today").splitlines()
    assert line.startswith(grant.id) and "[approved by alice, " in line
    # These zones are 26 hours apart, so it is never the same day in both.
    day = datetime.fromtimestamp(grant.create_time.timestamp() + 14 * 3600, UTC).date()
    assert grant.id in listed("--since", day, "--until", day, zone="XXX-14") and not listed(
        "--since", day, zone="XXX12"
    )
    (row,) = csv.DictReader(io.StringIO(listed("--approved-by", "Alice", "--csv")))
    assert (row["id"], row["approved_by"], row["subject"], row["sent"]) == (grant.id, "alice", f"'{FORMULA}", "")
    assert "ambiguous" in listed("--since", "03/04/2027", status=1)


def test_stats_count_each_request_once_in_every_format_and_the_metric_agrees(lived):
    figures = json.loads(cli("stats", "--json", gate=lived.gate, role="eve"))
    total = figures["total"]
    assert [total[name] for name in ("requested", "reviewed", "waiting", "unanswered", "stopped")] == [8, 5, 1, 2, 1]
    assert [total[f"{name}_rate"] for name in ("approval", "edit", "rejection")] == [0.2, 0.2, 0.6]
    assert figures["agents"] == [{"tenant": "default", "agent": "agent", **total}]
    assert next(csv.DictReader(io.StringIO(cli("stats", "--csv", gate=lived.gate))))["rejection_rate"] == "0.6"
    assert "agent 8 0 0 5 20% 20% 60%" in " ".join(cli("stats", gate=lived.gate).split())
    assert json.loads(cli("stats", "--json", "--until", "2 days ago", gate=lived.gate)) == lived.empty[0]
    assert lived.empty[0]["total"]["requested"] == 0 and lived.empty[1] == "Requested at any time: 0\n"
    assert "needs the role reviewer or viewer" in cli("stats", gate=lived.gate, role="agent", status=1)

    lines = httpx.get(lived.metrics, trust_env=False).text.splitlines()
    counts = {line.split('"')[1]: float(line.split()[1]) for line in lines if "review_seconds_count" in line}
    assert counts == {"approved": 1, "edited": 1, "rejected": 2, "changes_requested": 1}


def test_replay_names_what_a_person_objected_to_and_changes_nothing(lived, tmp_path):
    gate, past, before = lived.gate, lived.past, events(lived.gate.reviewer)
    (candidate := tmp_path / "candidate.toml").write_text(rule("all", "true", "allow"))
    result = json.loads(cli("policy", "replay", candidate, "--json", gate=gate, role="eve"))
    assert [result[name] for name in ("allow", "review", "deny", "reviews_spared")] == [7, 1, 0, 7]
    assert result["wrongly_allowed"] == [one.id for one in (past.edited, past.rejected, past.changes, past.stopped)]

    env = {name: value for name, value in environment(gate, "reviewer").items() if name != "SENDLATCH_TARGET"}
    said = cli("policy", "replay", candidate, "--since", "yesterday", env=env, cwd=gate.folder)
    assert f"{past.stopped.id}  stopped  agent  stopped@client.example" in said
    assert events(gate.reviewer) == before
    candidate.write_text(rule("typo", "subjekt", "allow"))
    assert "rule typo" in cli("policy", "replay", candidate, gate=gate, status=1)


def test_a_purged_email_still_counts_is_said_to_be_unjudged_and_has_no_eml(tmp_path):
    with LocalGate(env={"SENDLATCH_RETENTION": "1ms"}) as gate:
        grant = gate.reviewer.reject(gate.agent.request(email()).id)
        gate.stop()
        gate.start()
        eventually(lambda: gate.reviewer.get(grant.id).purged)
        assert json.loads(cli("stats", "--json", gate=gate))["total"]["rejected"] == 1
        (candidate := tmp_path / "candidate.toml").write_text(rule("all", "true", "allow"))
        result = json.loads(cli("policy", "replay", candidate, "--json", gate=gate))
        assert (result["allow"], result["unjudged"], result["unjudged_objections"]) == (0, 1, [grant.id])
        assert "has been removed, so it has no .eml" in cli("show", grant.id, "--eml", gate=gate, status=1)


def test_neither_an_erasure_nor_the_suppression_list_counts_as_a_persons_no(gate):
    agent = gate.client(gate.add_token("careful", "agent"))
    agent.request(email(to="gone@client.example"))
    cli("erase", "gone@client.example", "--yes", "--config", gate.config)
    agent.request(email(to="gone@client.example"))
    total = json.loads(cli("stats", "--json", "--actor", "careful", gate=gate))["total"]
    assert [total[name] for name in ("requested", "unanswered", "denied", "reviewed", "stopped")] == [2, 1, 1, 0, 0]


def test_a_csv_names_every_recipient():
    people = [f"p{number}@client.example" for number in range(9)]
    with LocalGate() as gate:
        gate.agent.request(email(to=people[:-1], bcc=people[-1]))
        (row,) = csv.DictReader(io.StringIO(cli("list", "--csv", gate=gate)))
    assert row["recipients"] == ", ".join(people)
