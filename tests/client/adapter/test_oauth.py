import json
import os
import re
import socket
import ssl
import sys
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from sendlatch.adapter import EmailAdapter, OAuth, open_transport
from sendlatch.adapter.oauth import Tokens, secrets
from sendlatch.adapter.oauth.flows import flow_for
from sendlatch.adapter.oauth.login import Login
from sendlatch.errors import Invalid, MailUnavailable, NotConfigured
from tests.support import approved, email
from tests.support.oauth import CLIENT_SECRET, FakeIssuer
from tests.support.smtp import ScriptedSmtp

USER = "bot@acme.example"


@pytest.fixture
def issuer():
    with FakeIssuer() as issuer:
        yield issuer


@pytest.fixture
def settings(issuer, tmp_path):
    def settings(flow, url="graph://127.0.0.1:1"):
        url = "gmail://127.0.0.1:1" if flow == "service" else url
        return OAuth(**issuer.settings(tmp_path, flow, "send")).completed(urlsplit(url))

    return settings


def tokens_of(oauth):
    """As a process of its own would have them."""
    return Tokens(flow_for(oauth, None))


@pytest.mark.parametrize("flow", ["refresh", "client", "service"])
def test_connections_that_start_together_ask_for_one_token(issuer, settings, flow):
    oauth = settings(flow)
    transports = [open_transport("gmail://127.0.0.1:1", username=USER, oauth=oauth) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda transport: transport.open(), transports))
    assert len(issuer.requests) == len(issuer.access_tokens) == 1


def test_a_token_is_replaced_before_it_ends(issuer, settings, monkeypatch):
    tokens = tokens_of(settings("client"))
    first = tokens.get(USER)
    for age, is_same in ((3000, True), (3400, False)):
        monkeypatch.setattr("sendlatch._wire.dispatchable.Stopwatch.elapsed", lambda _, age=age: age)
        assert (tokens.get(USER) == first) == is_same


def test_processes_that_share_a_rotating_token_never_use_one_twice(issuer, settings, tmp_path):
    issuer.rotates, oauth = True, settings("refresh")
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(lambda _: tokens_of(oauth).get(USER), range(6)))) == 6
    file = tmp_path / "refresh"
    assert (file.read_text().split(), file.stat().st_mode & 0o777) == (list(issuer.refresh_tokens), 0o600)


def test_a_rotated_token_outlasts_a_restart_in_a_file_that_is_mounted_by_itself(issuer, settings, monkeypatch):
    def busy(*_):
        raise OSError(16, "Device or resource busy")

    issuer.rotates, oauth = True, settings("refresh")
    file = Path(oauth.refresh_token_file)
    file.write_text(file.read_text() + " " * 100)
    monkeypatch.setattr(Path, "replace", busy)
    for _ in range(2):
        tokens_of(oauth).get(USER)
    assert (file.read_text().splitlines(), file.stat().st_mode & 0o777) == (list(issuer.refresh_tokens), 0o600)


def test_a_rotated_token_is_on_disk_under_its_name_before_it_is_relied_on(issuer, settings, tmp_path, monkeypatch):
    issuer.rotates, oauth, synced = True, settings("refresh"), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    tokens_of(oauth).get(USER)
    assert synced == [path.stat().st_ino for path in (tmp_path / "refresh", tmp_path)]


def test_a_rotated_token_that_cannot_be_saved_is_kept_until_a_new_login(issuer, settings, monkeypatch, caplog):
    def read_only(*_, **__):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(secrets.RefreshTokenFile, "_write", read_only)
    issuer.rotates, tokens = True, tokens_of(oauth := settings("refresh"))
    for _ in range(3):
        tokens.forget(tokens.get(USER))
    assert "Read-only" in caplog.text and "refresh-" not in caplog.text
    issuer.revoke()
    Path(oauth.refresh_token_file).write_text(issuer.sign_in("send"))
    assert tokens.get(USER) in issuer.access_tokens


@pytest.mark.parametrize(
    ("flow", "answer", "said"),
    [
        ("refresh", (400, {"error": "invalid_grant", "error_description": CLIENT_SECRET}), "invalid_grant.*mail login"),
        ("client", (401, {"error": "invalid_client", "error_description": "AADSTS7000222: x"}), "7000222.*secret_file"),
        ("client", (400, {"error": CLIENT_SECRET}), "400. Check oauth.token_url"),
        ("client", (200, CLIENT_SECRET.encode()), "200. Check oauth.token_url"),
        ("client", (200, {"access_token": f"{CLIENT_SECRET}\n"}), "no access token"),
        ("client", (307, None, {"Location": "/elsewhere"}), "307"),
        ("service", (401, {"error": "unauthorized_client"}), "domain-wide delegation"),
        ("service", (503, None), "asked again"),
    ],
)
def test_a_refusal_says_what_to_do_and_quotes_no_secret(issuer, settings, flow, answer, said):
    issuer.errors.append(answer)
    tokens = tokens_of(settings(flow))
    with pytest.raises(MailUnavailable, match=said) as caught:
        tokens.get(USER)
    assert CLIENT_SECRET not in str(caught.value) and len(issuer.requests) == 1
    assert tokens.get(USER) in issuer.access_tokens


@pytest.mark.parametrize("flow", ["refresh", "service"])
def test_files_saved_on_windows_read_the_same(issuer, settings, tmp_path, flow):
    tokens = tokens_of(settings(flow))
    for file in tmp_path.iterdir():
        file.write_bytes(f" {file.read_text()} \n\n".replace("\n", "\r\n").encode("utf-8-sig"))
    assert tokens.get(USER) in issuer.access_tokens


@pytest.mark.parametrize(
    ("flow", "file", "content", "said"),
    [
        ("refresh", "refresh", "", "is empty.*mail login"),
        ("refresh", "refresh", None, "no refresh token.*mail login"),
        ("client", "secret", '{"installed": {"client_secret": "hunter2"}}', "no JSON"),
        ("client", "secret", '"hunter2"', "quotes"),
        ("service", "key.json", "hunter2", "not a service account's key"),
        ("service", "key.json", '{"type": "external_account"}', "not a service account's key"),
        ("service", "key.json", {"private_key": "hunter2"}, "damaged"),
        ("service", "key.json", {"token_uri": "ftp://127.0.0.1/"}, "not an https"),
    ],
)
def test_a_wrong_file_is_named_and_nothing_is_sent(issuer, settings, tmp_path, flow, file, content, said):
    tokens, path = tokens_of(settings(flow)), tmp_path / file
    if content is None:
        path.unlink()
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | content) if isinstance(content, dict) else content)
    with pytest.raises(MailUnavailable, match=said) as caught:
        tokens.get(USER)
    assert "hunter2" not in str(caught.value) and str(path) in str(caught.value) and issuer.requests == []


@pytest.mark.parametrize(
    ("url", "person", "scope"),
    [
        ("gmail:", True, "https://www.googleapis.com/auth/gmail.send"),
        ("smtp://smtp.gmail.com", True, "https://mail.google.com/"),
        ("graph:", True, "https://graph.microsoft.com/Mail.Send offline_access"),
        ("graph:", False, "https://graph.microsoft.com/.default"),
        ("smtp://smtp.office365.com:587", False, "https://outlook.office365.com/.default"),
    ],
)
def test_the_default_scope_is_the_least_that_sends(url, person, scope):
    oauth = OAuth(token_url="http://127.0.0.1:1/token", client_id="c", client_secret_file="s")
    assert replace(oauth, refresh_token_file="r" if person else None).completed(urlsplit(url)).scope == scope


@pytest.mark.parametrize(
    ("url", "keys", "said"),
    [
        ("gmail://127.0.0.1:1", {"client_id": "c", "refresh_token_file": "r"}, "needs token_url"),
        ("gmail:", {"client_id": "c", "client_secret_file": "s"}, "Google needs refresh_token_file"),
        ("graph:", {"client_id": "c", "client_secret_file": "s", "token_url": "http://id.example/token"}, "https"),
        ("graph:", {"service_account_file": "k"}, "is for Google"),
        ("graph:", {}, "needs client_id"),
    ],
)
def test_settings_that_cannot_work_or_would_leak_are_refused(url, keys, said):
    with pytest.raises(Invalid, match=said):
        OAuth(**keys).completed(urlsplit(url))


def test_a_missing_library_names_the_extra(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "authlib", None)
    with pytest.raises(NotConfigured, match="'oauth' extra"):
        open_transport("graph://127.0.0.1:1", oauth=settings("client"))


@pytest.fixture
def xoauth2(issuer):
    class Xoauth2(ScriptedSmtp):
        async def auth_XOAUTH2(self, server, arguments):
            user, token = re.fullmatch("user=(.*)\1auth=Bearer (.*)\1\1", b64decode(arguments[1]).decode()).groups()
            self.logins.append(user)
            return AuthResult(success=user in issuer.users and token in issuer.access_tokens, handled=False)

    with Xoauth2(auth_required=True, auth_require_tls=False) as smtp:
        smtp.logins = []
        yield smtp


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_smtp_logs_in_with_a_token_and_replaces_one_that_is_refused(issuer, settings, xoauth2):
    oauth = settings("refresh", xoauth2.url)
    for _ in range(2):
        with closing(open_transport(xoauth2.url, username=USER, oauth=oauth)) as transport:
            transport.check_envelope(USER, USER)
        issuer.access_tokens.clear()
    assert len(issuer.requests) == 2


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.slow
@pytest.mark.parametrize(("flow", "stranger"), [("client", "NOT_SENT"), ("service", "REFUSED")])
def test_without_a_username_smtp_logs_in_as_each_sender(gate, settings, xoauth2, flow, stranger):
    senders = ["nobody@acme.example", USER, USER, "sales@acme.example"]
    with EmailAdapter(gate.adapter, xoauth2.url, oauth=settings(flow)) as adapter:
        grants = [approved(gate, email(sender=sender)) for sender in senders]
        outcomes = [adapter.try_once(grant.id, grant.fingerprint)[1].outcome.name for grant in grants]
    assert outcomes == [stranger, *["ACCEPTED"] * 3]
    assert [user for user in xoauth2.logins if user != senders[0]] == [USER, "sales@acme.example"]


def test_a_service_account_talks_to_its_token_endpoint_and_nothing_else(issuer, settings, monkeypatch):
    reached, look_up = [], socket.getaddrinfo

    def only_the_issuer(host, port, *more, **options):
        reached.append(f"{host}:{port}")
        assert reached[-1] == issuer.address
        return look_up(host, port, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_issuer)
    tokens_of(settings("service")).get(USER)
    assert reached == [issuer.address]


def test_no_secret_goes_to_a_server_whose_certificate_is_not_trusted(tmp_path):
    authority, context, issuer = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), FakeIssuer()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca")
    issuer.socket = context.wrap_socket(issuer.socket, server_side=True)
    issuer.token_url = issuer.token_url.replace("http:", "https:")
    with issuer:
        oauth = OAuth(**issuer.settings(tmp_path, "client", ""))
        with pytest.raises(MailUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            open_transport(f"graph://{issuer.address}", oauth=oauth).open()
        assert issuer.requests == []
        open_transport(f"graph://{issuer.address}", oauth=oauth, ca_file=tmp_path / "ca").open()
        assert len(issuer.requests) == 1


@pytest.mark.parametrize("url", ["gmail://127.0.0.1:1", "graph://127.0.0.1:1"])
def test_a_login_takes_only_its_own_answer_and_leaves_a_private_file(issuer, settings, tmp_path, url):
    oauth = settings("refresh", url)
    issuer.revoke()
    with Login(oauth, USER, 0, None) as login, httpx.Client(trust_env=False) as browser:
        (back,) = parse_qs(urlsplit(login.url).query)["redirect_uri"]
        assert browser.get(f"{back}?code=other&state=other").status_code == 400
        assert browser.get(login.url, follow_redirects=True).status_code == 200
        login.finish(30)
    assert (tmp_path / "refresh").stat().st_mode & 0o777 == 0o600
    assert issuer.access_tokens[tokens_of(oauth).get(USER)] == (oauth.scope, USER)


@pytest.mark.parametrize(("answer", "said"), [("error=access_denied", "access_denied"), ("code=x", "invalid_grant")])
def test_a_failed_login_keeps_the_old_token(settings, tmp_path, answer, said):
    oauth = settings("refresh")
    before = (tmp_path / "refresh").read_text()
    with Login(oauth, USER, 0, None) as login, pytest.raises(MailUnavailable, match=said):
        (state,) = parse_qs(urlsplit(login.url).query)["state"]
        assert login.offer(f"http://localhost:1/?{answer}&state={state}\n")
        login.finish(30)
    assert (tmp_path / "refresh").read_text() == before
