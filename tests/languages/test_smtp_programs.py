"""Unmodified mail programs send through the listener to Mailpit."""

import json
import os
import subprocess
import sys
from email import message_from_bytes, policy
from pathlib import Path

import pytest

from tests.support import program
from tests.support.listener import ListeningGate
from tests.support.mailpit import mailpit

SENDERS = Path(__file__).with_name("senders")
SHEET = bytes(range(256)) * 40
INVITATION = """BEGIN:VCALENDAR
VERSION:2.0
METHOD:REQUEST
BEGIN:VEVENT
UID:1@acme.example
SUMMARY:Review
DTSTART:20300107T100000Z
ORGANIZER:mailto:bot@acme.example
ATTENDEE:mailto:hans@customer.example
END:VEVENT
END:VCALENDAR
"""


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with mailpit(tmp_path_factory.mktemp("mailpit")) as (url, fetch), ListeningGate(mail=url) as gate:
        yield gate, fetch


def command_for(name):
    if name == "nodemailer":
        subprocess.run([program("npm"), "ci", "--silent"], cwd=SENDERS, check=True)
        return ["node", SENDERS / "with_nodemailer.mjs"]
    if name == "swaks":
        program("swaks")
        return ["bash", SENDERS / "with_swaks.sh"]
    return [sys.executable, SENDERS / f"with_{name}.py"]


@pytest.mark.parametrize("name", ["smtplib", "django", "nodemailer", "swaks"])
def test_a_program_sends_with_a_bcc_an_attachment_and_an_invitation(deployment, name, tmp_path):
    gate, fetch = deployment
    (tmp_path / "données.xlsx").write_bytes(SHEET)
    (tmp_path / "invite.ics").write_text(INVITATION, newline="\r\n")
    env = os.environ | {"PORT": str(gate.port), "TOKEN": gate.tokens["agent"]}
    message_id = subprocess.check_output(command_for(name), cwd=tmp_path, env=env, text=True, timeout=100).strip()

    grant = gate.reviewer.list(limit=1)[0]
    assert grant.state.name == "PENDING" and "dropped_headers" not in [flag.kind for flag in grant.flags]
    gate.reviewer.approve(grant.id, grant.fingerprint)
    assert gate.agent.wait(grant.id, 60).state.name == "SENT"

    seen = json.loads(fetch("message/latest"))
    assert (f"<{seen['MessageID']}>", seen["Subject"]) == (message_id, "Prüfbericht")
    assert [(one["Name"], one["Address"]) for one in (seen["From"], *seen["To"], *seen["Bcc"])] == [
        ("Zoë", "bot@acme.example"),
        ("Müller, Hans", "hans@customer.example"),
        ("", "archive@acme.example"),
    ]
    assert seen["Text"].splitlines()[:3] == ["See you.", ".", "Zoë"]
    parts = list(message_from_bytes(fetch("message/latest/raw"), policy=policy.default).walk())
    files = {part.get_filename(): part.get_payload(decode=True) for part in parts if part.get_filename()}
    assert files.keys() == {"données.xlsx", "invite.ics"} and files["données.xlsx"] == SHEET
    assert files["invite.ics"].decode().split() == INVITATION.split()
    assert [part.get_param("method") for part in parts if part.get_content_type() == "text/calendar"] == ["REQUEST"] * 2
