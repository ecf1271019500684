import asyncio
import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest
import yaml
from aiosmtpd.smtp import AuthResult

from sendlatch import Attachment, State
from sendlatch.errors import Forbidden
from sendlatch.testing import LocalGate
from tests.support import ROOT, approved, batch, cli, denial, email, eventually, flaky
from tests.support.smtp import ScriptedSmtp

QUICK = '[times]\nretry = "100ms"\n'


def sent(gate, grant):
    return gate.agent.wait(grant.id, 60).state is State.SENT


def test_an_edit_is_sent_in_place_of_the_original(gate, smtp):
    grant = gate.agent.request(email(), send=True)
    gate.reviewer.approve(grant.id, grant.fingerprint, edited=email(subject="Edited"))
    assert sent(gate, grant)
    assert [mail.message["Subject"] for mail in smtp.received] == ["Edited"]


def test_greylisting_delays_an_email_and_needs_no_new_review(gate, smtp):
    smtp.replies["team@acme.example"] = ["451 4.7.1 Greylisted"] * 2
    grant = approved(gate, send=True)
    assert sent(gate, grant) and gate.agent.get(grant.id).claim == 3
    assert [mail.message["Message-ID"] for mail in smtp.received] == [grant.message_id]


def test_a_daily_cap_pauses_the_mailer_and_fails_no_approval(smtp):
    # A refusal on one of several connections may only mean that they are too many.
    alone = "[tenants.default.mail]\nconnections = 1\n"
    with LocalGate(mail=smtp.url, config=f"{QUICK}{alone}[limits]\ntries = 1") as gate:
        assert sent(gate, approved(gate, send=True))
        smtp.replies["DATA"] = ["550 5.4.5 Daily user sending limit exceeded"] * 2
        grants = [approved(gate, send=True) for _ in range(4)]
        assert all(sent(gate, grant) for grant in grants) and len(smtp.received) == 5
        assert "mailer paused" in gate.log and "5.4.5" in gate.log and "mailer resumed" in gate.log


def test_only_allowed_senders_reach_review_at_no_more_than_the_rate(smtp):
    mail = f'[tenants.default.mail]\nurl = "{smtp.url}"\nsenders = ["*@acme.example"]\nper_minute = 2'
    with LocalGate(config=mail) as gate:
        with pytest.raises(Forbidden, match=r"only as \*@acme.example"):
            gate.agent.request(email(sender="ceo@evil.example"), send=True)
        grants = [approved(gate, send=True) for _ in range(3)]
        assert sent(gate, grants[0]) and sent(gate, grants[1])
        time.sleep(0.5)
        assert len(smtp.received) == 2
        assert denial(gate.adapter, grants[2]) == "POLICY"


def test_mail_test_checks_without_sending(gate, smtp):
    assert "works" in cli("mail", "test", "--config", gate.config, "--mail", smtp.url)
    with ScriptedSmtp() as gone:
        pass
    assert "refused" in cli("mail", "test", "--config", gate.config, "--mail", gone.url, status=1)
    assert smtp.received == []


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ("", "Set max_bytes = 50000,"),
        ("max_bytes = 50001", "Set max_bytes = 50000,"),
        ("max_bytes = 50000\nactors = ['sales1']", "sales1, match no agent"),
        ("max_bytes = 50000\nactors = ['sales-*']", "It may send as bot@acme.example.\n"),
    ],
)
def test_mail_test_names_a_setting_that_would_stop_emails_later(tmp_path, keys, advice):
    with ScriptedSmtp(data_size_limit=50_000) as smtp:
        (config := tmp_path / "sendlatch.toml").write_text(
            f'[tenants.default.mail]\nurl = "{smtp.url}"\nsenders = ["bot@acme.example"]\n{keys}\n'
            '[[principals]]\nname = "sales-1"\nroles = ["agent"]'
        )
        assert advice in cli("mail", "test", "--config", config)


@pytest.mark.slow
def test_500_emails_sharing_a_pdf_go_once_through_a_restart_and_an_outage():
    pdf = Attachment(filename="Terms.pdf", content=os.urandom(1_000_000))
    arrived = []

    class Counting(ScriptedSmtp):
        async def handle_DATA(self, server, session, envelope):
            arrived.append((envelope.rcpt_tos[0], len(envelope.content)))
            return "250 OK"

    with Counting() as smtp, LocalGate(mail=smtp.url, config=QUICK) as gate:
        people = [f"person{number}@example.com" for number in range(500)]
        drafts = [
            gate.agent.request(email(to=to, text=f"Dear {to}", attachments=pdf, task="terms"), send=True).message
            for to in people
        ]
        batch(gate.reviewer, "approve", [{"shown": {"grant_id": g.id, "fingerprint": g.fingerprint}} for g in drafts])
        eventually(lambda: len(arrived) > 100, 100)
        gate.stop()
        assert len(arrived) < 400
        smtp.stop()
        gate.start()
        eventually(lambda: gate.log.count("mailer paused") >= 2)
        smtp.start()
        eventually(lambda: not gate.agent.list(states=["approved", "consumed"], limit=1), 200)
        assert len(gate.agent.list(states=["sent"])) == 500
        with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db:
            assert db.execute("SELECT count(*), sum(length(data)) FROM blobs").fetchone() == (1, 1_000_000)
    assert sorted(to for to, _ in arrived) == sorted(people)
    assert min(size for _, size in arrived) > 1_333_333


def test_a_pause_is_logged_with_its_code_and_no_recipient_or_words_of_the_server(gate, smtp):
    smtp.replies["ann@x.example"] = ["550 5.4.5 Too many for Ann Smith"]
    assert sent(gate, approved(gate, email(to="ann@x.example"), send=True))
    assert '"550 5.4.5"' in gate.log and "x.example" not in gate.log and "Smith" not in gate.log


def test_an_error_that_quotes_an_address_is_logged_without_it():
    with LocalGate() as gate:
        (gate.folder / "policy.toml").write_text('"ann@x.example" = 1')
        eventually(lambda: "<address>" in gate.log)
        assert "policy not reloaded" in gate.log and "x.example" not in gate.log


@pytest.mark.slow
def test_after_the_prestop_hook_the_email_in_hand_ends_and_no_other_is_left_for_the_kill():
    class Slow(ScriptedSmtp):
        async def handle_DATA(self, *arguments):
            await asyncio.sleep(4)
            return await super().handle_DATA(*arguments)

    pod = yaml.safe_load((ROOT / "deploy/kubernetes/base/agent.yaml").read_text())["spec"]["template"]["spec"]
    hook = pod["initContainers"][0].get("lifecycle", {}).get("preStop")
    with Slow() as smtp, LocalGate(mail=smtp.url) as gate:
        grants = [approved(gate, send=True) for _ in range(60)]
        sigterm_at = time.monotonic() + pod["terminationGracePeriodSeconds"] - 2  # The agent ignores its own.
        if hook:
            cli(*hook["exec"]["command"][1:], gate=gate)
        while time.monotonic() < sigterm_at and (
            "no more mail" not in gate.log or gate.agent.list(states=["consumed"])
        ):
            time.sleep(0.2)
        time.sleep(1)
        gate.stop(signal.SIGKILL)
        with closing(sqlite3.connect(gate.folder / "sendlatch.db")) as db:
            states = [State(state) for (state,) in db.execute("SELECT state FROM grants")]
    assert set(states) == {State.SENT, State.APPROVED} and len(states) == len(grants)


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("written", [" pä密 ", " pä密 \n", "\ufeff pä密 \r\n"])
def test_a_password_keeps_its_spaces_and_loses_its_line_end(tmp_path, written):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password.decode() == " pä密 ", handled=False)

    (tmp_path / "password").write_bytes(written.encode())
    with ScriptedSmtp(authenticator=check, auth_require_tls=False) as smtp:
        config = tmp_path / "sendlatch.toml"
        config.write_text(f'[tenants.default.mail]\nurl = "{smtp.url}"\nusername = "bot"\npassword_file = "password"')
        assert "works" in cli("mail", "test", "--config", config)


@pytest.mark.parametrize("status", [0, 1], ids=["open server", "one that needs a login"])
@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_a_password_with_no_username_is_pointed_out(tmp_path, status):
    (tmp_path / "password").write_text("secret")
    with ScriptedSmtp(auth_required=bool(status), auth_require_tls=False) as smtp:
        config = tmp_path / "sendlatch.toml"
        config.write_text(f'[tenants.default.mail]\nurl = "{smtp.url}"\npassword_file = "password"')
        assert "no username" in cli("mail", "test", "--config", config, status=status)


@pytest.mark.slow
@pytest.mark.unforked
def test_a_transport_that_outlasts_its_lease_shows_in_health_until_it_returns(tmp_path):
    mail = f'[tenants.default.mail]\nurl = "flaky:{tmp_path}"\nsenders = ["*@acme.example"]\n[times]\nlease = "2s"'
    (stuck := tmp_path / "deliver.stuck").touch()
    with LocalGate(config=mail, env=flaky.install(tmp_path)) as gate:
        _, second = approved(gate, send=True), approved(gate, send=True)
        eventually(lambda: "deliver has not returned within the lease of 2 seconds" in gate.log)
        assert "is stuck" in cli("health", gate=gate, status=1)
        stuck.unlink()
        assert sent(gate, second)
        eventually(lambda: "worker recovered" in gate.log)
        assert "is stuck" not in cli("health", gate=gate)
