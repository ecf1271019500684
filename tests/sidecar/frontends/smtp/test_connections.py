"""TLS, and what bounds a listener's connections, time and memory."""

import asyncio
import signal
import smtplib
import socket
import ssl
import struct
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from sendlatch.errors import Invalid
from sendlatch_sidecar.config import loading
from sendlatch_sidecar.frontends.smtp import session
from tests.support import eventually, memory
from tests.support.inprocess import asynchronous, listener
from tests.support.listener import ListeningGate, Raw, auth_line, grant_id, message, transact
from tests.support.tls import write_certificates

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('smtp = "0.0.0.0:2587"', r"smtp: beyond loopback it needs a \[tls\]"),
        ('[tenants.default]\nallow_headers = ["Bcc"]', "chooses people or structure"),
        ('[tenants.default]\nallow_headers = ["Content-*"]', "chooses people or structure"),
        ('[tenants.default]\nallow_headers = ["X-A:"]', "a header's name"),
    ],
)
def test_an_unsafe_configuration_is_refused(tmp_path, toml, cause):
    (tmp_path / "c.toml").write_text(toml)
    with pytest.raises(Invalid, match=cause):
        loading.load(tmp_path / "c.toml")


@slow
def test_it_is_not_loaded_unless_it_is_on():
    code = "import sys, sendlatch_sidecar.app; print({'aiosmtpd', 'sendlatch._message.outgoing'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@slow
@pytest.mark.parametrize("mutual", [False, True])
def test_tls_forgets_all_that_came_before_it_and_can_be_required(tmp_path, mutual):
    config = write_certificates(tmp_path, mutual)
    context = ssl.create_default_context(cafile=tmp_path / "ca")
    with ListeningGate(mail=f"maildir:{tmp_path}/mail", config=config) as gate:
        login = auth_line(gate.tokens["agent"])
        with Raw(gate.port) as raw:
            assert raw.codes(3, b"EHLO app\r\nSTARTTLS\r\n") == [220, 250, 220]
            raw.socket.sendall(b"This is no handshake.\r\n")
            while raw.socket.recv(100):
                pass
        if mutual:
            with gate.connect() as client, pytest.raises((smtplib.SMTPException, OSError)):
                client.starttls(context=context)
                client.login("anyone", gate.tokens["agent"])
            context.load_cert_chain(tmp_path / "client", tmp_path / "client-key")
        with Raw(gate.port) as raw:
            assert raw.codes(3, b"EHLO app\r\n" + login) == [220, 250, 530 if mutual else 235]
            assert raw.codes(1, b"STARTTLS\r\nEHLO injected\r\n" + login) == [220]
            raw.use(context.wrap_socket(raw.socket, server_hostname="127.0.0.1"))
            assert raw.codes(4, b"NOOP\r\nEHLO app\r\nMAIL FROM:<a@b.example>\r\nSTARTTLS\r\n") == [250, 250, 530, 503]
        with gate.connect() as client:
            client.starttls(context=context)
            client.login("anyone", gate.tokens["agent"])
            grant_id(transact(client, message(body="All green.\r\n" * 100_000)))
        assert "Traceback" not in gate.log and "internal error" not in gate.log


@asynchronous
async def test_strangers_and_one_agent_cannot_take_every_connection(tmp_path):
    def crowd(port, token):
        with ExitStack() as stack:

            def greeted():
                raw = stack.enter_context(Raw(port))
                assert raw.codes(1) == [220]
                return raw

            hello = b"EHLO app\r\n" + auth_line(token)
            first = greeted()
            assert first.codes(2, hello) == [250, 235]
            strangers = [greeted() for _ in range(6)]
            assert [raw.codes(2) for raw in strangers[:3]] == [[421, 0]] * 3
            assert strangers[3].codes(2, hello) == [250, 235] and strangers[4].codes(3, hello) == [250, 421, 0]
            assert first.codes(1, b"NOOP\r\n") == [250]
            assert strangers[5].codes(100, b"NOOP\r\n" * 100)[-2:] == [250, 421]

    async with listener(tmp_path, "[limits]\nsmtp_connections = 4") as (port, token):
        await asyncio.to_thread(crowd, port, token)


@slow
@asynchronous
async def test_a_slow_or_idle_connection_is_closed(tmp_path, monkeypatch):
    def dawdle(port, token):
        with Raw(port) as stranger, Raw(port) as idle, Raw(port).begin_data(token) as dripping:
            assert idle.codes(3, b"EHLO app\r\n" + auth_line(token)) == [220, 250, 235]
            assert stranger.codes(1) == [220]
            dripping.socket.sendall(b"Subject: ")
            time.sleep(3)
            assert stranger.codes(1, b"NOOP\r\n") == [250]
            started = time.monotonic()
            assert [raw.codes(2) for raw in (stranger, idle, dripping)] == [[421, 0]] * 3
            assert time.monotonic() - started < 5.9  # A stranger's command buys no time.

    for name in ("LOGIN_SECONDS", "IDLE_SECONDS", "DATA_SECONDS"):
        monkeypatch.setattr(session, name, 6)
    async with listener(tmp_path) as (port, token):
        await asyncio.to_thread(dawdle, port, token)


@asynchronous
async def test_a_full_queue_is_a_temporary_refusal(tmp_path):
    def fill(port, token):
        with smtplib.SMTP("127.0.0.1", port, "app") as client:
            client.login("anyone", token)
            first = message()
            replies = [transact(client, data) for data in (first, message(), first)]
        assert [code for code, _ in replies] == [250, 452, 250] and "limits.pending" in replies[1][1]

    async with listener(tmp_path, "[limits]\npending = 1") as (port, token):
        await asyncio.to_thread(fill, port, token)


@asynchronous
async def test_a_connection_that_breaks_in_mid_message_leaves_nothing_behind(tmp_path):
    large = message(body="x" * 500_000)

    def break_off(port, token):
        for linger in (0, 1):
            with Raw(port).begin_data(token) as raw:
                raw.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", linger, 0))
                raw.socket.sendall(large)

        def is_taken():
            with Raw(port).begin_data(token) as raw:
                return raw.codes(1, message(body="x" * 500_000) + b".\r\n") == [250]

        eventually(is_taken)

    async with listener(tmp_path, '[limits]\npending = 1\nbytes_in_flight = "600kB"') as (port, token):
        await asyncio.to_thread(break_off, port, token)


@slow
def test_many_large_messages_at_once_are_held_to_the_bytes_in_flight(tmp_path):
    config = '[limits]\nbytes_in_flight = "8MiB"'
    with ListeningGate(mail=f"maildir:{tmp_path}", config=config) as gate, ExitStack() as stack:
        grant_id(gate.submit(message()))
        before = memory(gate.process.pid)
        senders = [stack.enter_context(Raw(gate.port)).begin_data(gate.tokens["agent"]) for _ in range(30)]
        for raw in senders:
            raw.socket.sendall(message(body=("x" * 998 + "\r\n") * 6000))
        assert memory(gate.process.pid, "VmHWM") - before < 60  # They have sent 180 MB.
        codes = [raw.codes(1, b".\r\n")[0] for raw in senders]
        assert set(codes) == {250, 451} and codes.count(250) == len(gate.agent.list()) - 1


@slow
def test_a_stop_answers_the_message_in_hand_and_tells_the_others_to_come_back(tmp_path):
    with ListeningGate(mail=f"maildir:{tmp_path}") as gate:
        with Raw(gate.port) as idle, Raw(gate.port).begin_data(gate.tokens["agent"]) as sending:
            assert idle.codes(1) == [220]
            gate.process.send_signal(signal.SIGTERM)
            assert idle.codes(2) == [421, 0]
            assert sending.codes(3, message() + b".\r\n") == [250, 421, 0]
        assert gate.process.wait(30) == 0 and "Traceback" not in gate.log
        gate.start()
        assert len(gate.agent.list()) == 1


@slow
def test_a_kill_just_after_the_250_loses_nothing(smtp, store_url):
    with ListeningGate(mail=smtp.url, store=store_url) as gate:
        data = message(body="All green.\r\n" * 200_000)
        with Raw(gate.port).begin_data(gate.tokens["agent"]) as raw:
            (code,) = raw.codes(1, data + b".\r\n")
            gate.stop(signal.SIGKILL)
        gate.start()
        grant = gate.reviewer.get(grant_id((code, raw.last)))
        assert grant_id(gate.submit(data)) == grant.id
        gate.reviewer.approve(grant.id, grant.fingerprint)
        (mail,) = eventually(lambda: smtp.received, 60)
        assert mail.data.count(b"All green.") == 200_000
