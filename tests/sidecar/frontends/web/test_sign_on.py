"""Single sign-on through an independent provider: who gets in, with what, and for how long."""

import asyncio
import html
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from sendlatch import SendlatchError
from sendlatch.testing import LocalGate, free_port
from sendlatch_sidecar.config.sso import Sso
from sendlatch_sidecar.identity import provider as talking
from sendlatch_sidecar.identity.challenge import challenge_of
from tests.support import approved, cli, email, events, eventually, state
from tests.support.sso import LEADS, Visitor, edit, hidden, sso_table, words

pytestmark = pytest.mark.slow

ACCESS = (
    LEADS,
    '{ claim = "email", value = "Bo@acme.example", role = "reviewer" }',
    '{ claim = "hd", value = "acme.example", role = "viewer" }',
    '{ claim = "roles", value = "Sales", role = "reviewer", tenants = ["sales"], actors = ["seller-*"] }',
    '{ claim = "realm_access.roles", value = "audit", role = "viewer" }',
)


@pytest.fixture(scope="module")
def module_gate(module_provider):
    with LocalGate(web=True, config=module_provider.table(*ACCESS)) as running:
        yield running


@pytest.fixture
def gate(module_gate, provider):
    before = module_gate.config.read_text()
    yield module_gate
    module_gate.config.write_text(before)
    with Visitor(module_gate.url) as visitor:
        provider.will()
        eventually(lambda: visitor.sign_on() and visitor.is_in)


@pytest.fixture
def ana(gate):
    with Visitor(gate.url) as visitor:
        yield visitor


def test_the_provider_is_asked_with_pkce_a_state_and_a_nonce(gate, ana):
    answers = [ana.get("/login/sso", follow_redirects=False) for _ in range(2)]
    one, other = (parse_qs(urlsplit(answer.headers["location"]).query) for answer in answers)
    assert (one["code_challenge_method"], one["response_type"]) == (["S256"], ["code"])
    assert one["scope"] == ["openid email profile"] and one["redirect_uri"] == [f"{gate.url}/login/sso/callback"]
    assert len({*(query[name][0] for query in (one, other) for name in ("state", "nonce", "code_challenge"))}) == 6
    assert "HttpOnly" in answers[0].headers["set-cookie"] and "SameSite=lax" in answers[0].headers["set-cookie"]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ({"iss": "http://localhost:1"}, "'iss'"),
        ({"aud": "another-app"}, "'aud'"),
        ({"aud": ["sendlatch", "another-app"], "azp": "another-app"}, "'azp'"),
        ({"nonce": "another"}, "'nonce'"),
        ({"nonce": None}, "'nonce'"),
        ({"exp": 1_600_000_000}, "expired"),
        ({"sub": "two\nlines"}, "does not say who you are"),
        ({"forge": "unsigned"}, "ID token is not valid"),
        ({"forge": "edited"}, "ID token is not valid"),
        ({"back": {"state": "another"}}, "not started in this browser"),
        ({"back": {"state": ""}}, "not started in this browser"),
        ({"back": {"error": "access_denied"}}, "did not sign you in: access_denied"),
        ({"back": {"error": "Call 555 0100"}}, "did not sign you in: an unknown error"),
        ({"groups": ["staff"]}, "Your subject is: ana-1"),
        ({"groups": "leads-alumni"}, "no access here"),
        ({"groups": {"leads": True}}, "no access here"),
        ({"groups": [], "email": "bo@acme.example"}, "not verified"),
        ({"groups": [], "email": "bo@acme.example", "email_verified": False}, "not verified"),
        ({"groups": [], "email": "bo@acme.example", "email_verified": "false"}, "not verified"),
        ({"groups": [], "email_verified": True, "userinfo": {"email": "bo@acme.example"}}, "not verified"),
        (
            {"groups": [], "email": "bo@acme.example", "userinfo": {"email": "a@b.example", "email_verified": True}},
            "not verified",
        ),
        ({"groups": None, "userinfo": {"sub": "someone-else", "groups": ["leads"]}}, "userinfo endpoint failed"),
        ({"groups": None, "_claim_names": {"groups": "src1"}}, "too many groups"),
        ({"answer": {"access_token": "x", "token_type": "Bearer"}}, "no ID token"),
        ({"answer": {"error": "invalid_client", "error_description": "a-client-secret"}, "status": 401}, "client_id"),
        ({"answer": {"access_token": "x", "id_token": "a.b"}}, "ID token is not valid"),
        ({"answer": [1, 2]}, "makes no sense"),
        ({"answer": "busy", "status": 502}, "answered 502"),
    ],
    ids=str,
)
def test_a_wrong_answer_gets_nothing_and_a_page_that_says_why(module_gate, provider, script, said):
    provider.will(**script)
    with Visitor(module_gate.url) as visitor:
        answer = visitor.sign_on()
        assert answer.status_code in (401, 403, 503) and said in words(answer), words(answer)
        assert not visitor.is_in and "a-client-secret" not in answer.text + module_gate.log


@pytest.mark.parametrize(
    ("claims", "right"),
    [
        ({"groups": "leads"}, "Reviewer of every agent in default"),
        ({"groups": None, "userinfo": {"groups": ["leads"]}}, "Reviewer of every agent in default"),
        ({"groups": None, "email": "bo@ACME.example", "email_verified": True}, "Reviewer of every agent in default"),
        ({"groups": None, "hd": "acme.example"}, "Viewer of every agent in default"),
        ({"groups": None, "userinfo": {"realm_access": {"roles": ["audit"]}}}, "Viewer of every agent in default"),
        ({"groups": None, "_claim_names": {"groups": "src1"}, "roles": ["Sales"]}, "Reviewer of seller-* in sales"),
    ],
    ids=str,
)
def test_a_claim_gives_what_its_entry_says(module_gate, provider, claims, right):
    provider.will(**claims)
    with Visitor(module_gate.url) as visitor:
        shown = visitor.sign_on("/me")
    assert right in words(shown) and shown.text.count("<li>") == 1 and "Subjectana-1" in words(shown)


def test_signing_on_without_the_group_ends_the_session_that_had_it(provider, ana):
    ana.sign_on()
    provider.will(back={"state": "another"})
    assert ana.sign_on().status_code == 401 and ana.is_in
    provider.will(groups=["staff"])
    assert ana.sign_on().status_code == 403 and not ana.is_in


@pytest.mark.parametrize("groups", [["leads"], ["staff"]], ids=["signed out", "refused"])
def test_the_provider_is_made_to_ask_who_is_there_after_a_sign_out_or_a_refusal(provider, ana, groups):
    def prompt():
        return httpx.URL(ana.get("/login/sso", follow_redirects=False).headers["location"]).params.get("prompt")

    assert prompt() is None
    provider.will(groups=groups)
    if ana.sign_on().is_success:
        ana.sign_out()
    assert [prompt(), prompt()] == ["login", "login"]
    provider.will()
    assert ana.sign_on().is_success and prompt() is None


def test_the_way_back_to_the_sign_in_page_says_who_is_signed_in(ana):
    assert "You are signed in" not in words(ana.get("/login"))
    back = ana.leave()
    ana.post(back.url.path, data=hidden(back))
    for again in (ana.get("/login"), ana.get(back.url)):
        assert "You are signed in as Ana Ruiz" in words(again)


def test_the_log_says_who_signed_on_and_why_someone_was_refused(gate, provider, ana):
    since = len(gate.log)
    ana.sign_on()
    provider.will(groups=None, email="ana@acme.example", email_verified=True)
    ana.sign_on()
    lines = {line["event"]: line for line in map(json.loads, gate.log[since:].splitlines())}
    assert lines["signed on"]["by"] == lines["sign-on refused"]["by"] and "ana@" not in gate.log
    assert "groups" in lines["sign-on refused"]["missing"]


def test_entries_combine_without_lending_each_other_anything(gate, provider, ana):
    seller, other = (gate.client(gate.add_token(name, "agent", tenants=["sales"])) for name in ("seller-1", "other"))
    viewed, reviewed, unseen = (agent.request(email()) for agent in (gate.agent, seller, other))
    provider.will(groups=None, hd="acme.example", roles=["Sales"])
    ana.sign_on()
    assert [ana.get(f"/grants/{one.id}").status_code for one in (viewed, reviewed, unseen)] == [200, 200, 404]
    for grant in (viewed, reviewed, unseen):
        ana.approve(grant)
    assert (state(gate, viewed), other.get(unseen.id).state.name) == ("PENDING", "PENDING")
    assert seller.get(reviewed.id).state.name == "APPROVED"


def test_an_answer_works_once_and_only_in_the_browser_that_asked(gate, ana):
    back = ana.leave()
    with Visitor(gate.url) as stranger, Visitor(gate.url) as copy:
        stranger.leave()
        assert stranger.post(back.url.path, data=hidden(back)).status_code == 401 and not stranger.is_in
        copy.cookies.update(ana.cookies)
        assert not ana.is_in
        ana.post(back.url.path, data=hidden(back))
        assert ana.is_in
        copy.post(back.url.path, data=hidden(back))
        assert not copy.is_in


def test_a_notifications_link_is_still_followed_after_signing_on(gate, ana):
    link = "/?view=uncertain&tenant=default&actor=support-a&actor=support%2Bb"
    back = ana.get(html.unescape(re.search(r'href="([^"]*/login/sso[^"]*)"', ana.get(link).text)[1]))
    page = ana.post(back.url.path, data=hidden(back))
    assert page.url == gate.url + link and "support+b" in page.text


def test_each_tab_returns_to_its_own_page_and_never_to_another_site(gate, ana):
    first, second = ana.leave("/?view=all&q=a%20b"), ana.leave("/me")
    assert ana.post(first.url.path, data=hidden(first)).url == f"{gate.url}/?view=all&q=a%20b"
    assert ana.post(second.url.path, data=hidden(second)).url == f"{gate.url}/me"
    for wanted in ("//127.0.0.1:1/", "http://127.0.0.1:1/", "/\\127.0.0.1:1", "/login/sso"):
        assert ana.sign_on(wanted).url == f"{gate.url}/"


def test_abandoned_attempts_do_not_pile_up_in_the_browser(ana):
    for wanted in ["/"] * 8 + ["/?q=" + "a" * 1900] * 3:
        ana.get("/login/sso", params={"next": wanted}, follow_redirects=False)
        assert len(ana.cookies) <= 5 and sum(len(value) for value in ana.cookies.values()) <= 3000


def test_the_session_takes_no_form_without_its_key_or_from_another_site(gate, ana):
    back = ana.leave()
    assert ana.post(back.url.path, data=hidden(back), headers={"origin": "http://127.0.0.1:1"}).status_code == 403
    ana.post(back.url.path, data=hidden(back) | {"key": "this-browsers"})
    grant = gate.agent.request(email())
    assert ana.approve(grant).status_code == ana.approve(grant, key="another").status_code == 401
    assert state(gate, grant) == "PENDING"
    ana.approve(grant, key="this-browsers")
    assert state(gate, grant) == "APPROVED"


def test_a_session_is_no_token_and_use_does_not_lengthen_it(gate, ana):
    ana.sign_on()
    (session,) = ana.cookies.values()
    with pytest.raises(SendlatchError, match="does not know this token"):
        gate.client(session).list()
    assert ana.is_in
    edit(gate, "[sso]\n", '[sso]\nsession = "1s"\n')
    eventually(lambda: not ana.is_in)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("[sso]\n", "[nonsense]\n[sso]\n"),
        ("[sso]\n", "[sso]\nsesion = 1\n"),
        ("[sso]\n", "[times]\n= what\n[sso]\n"),
        ('roles = ["agent"]', 'roles = ["king"]'),
        ('role = "reviewer", tenants = ["sales"]', 'role = "king"'),
    ],
)
def test_taking_an_entry_out_works_at_once_whatever_else_is_wrong(gate, provider, ana, old, new):
    ana.sign_on()
    with Visitor(gate.url) as viewer:
        provider.will(sub="cy", groups=None, hd="acme.example")
        viewer.sign_on()
        edit(gate, old, new)
        assert ana.is_in
        edit(gate, f"  {LEADS},\n", "")
        assert not ana.is_in and viewer.is_in


def test_another_provider_or_none_ends_every_session(gate, provider, ana):
    whole = gate.config.read_text()
    ana.sign_on()
    for changed in (
        whole.replace(provider.issuer, "http://localhost:1"),
        whole.replace(provider.issuer, "http://localhost:1").replace("[sso]\n", "[sso]\nsesion = 1\n"),
        whole.replace('client_id = "sendlatch"', 'client_id = "another"'),
        whole.partition("[sso]\n")[0],
    ):
        gate.config.write_text(whole)
        assert ana.is_in
        gate.config.write_text(changed)
        assert not ana.is_in
    assert "single sign-on" not in ana.get("/login").text and "Use a token" in ana.get("/login/sso").text


def test_a_name_is_kept_as_text_in_history_the_terminal_and_the_receipt(gate, provider, ana, tmp_path):
    provider.will(name="<b>Ana</b>,\n reviewer \x1b[2J\u202e\ud800")
    shown = "<b>Ana</b>, reviewer [U+001B][2J[U+202E]?"
    ana.sign_on()
    ana.approve(grant := gate.agent.request(email()))
    event = events(gate.reviewer, grant.id)[-1]
    assert (event["by_name"], event["by_subject"], event["by_issuer"]) == (shown, "ana-1", provider.issuer)
    label = f'"{shown}" ({event["by"]})'
    assert gate.agent.get(grant.id).approvals == (label,)
    page = ana.get(f"/grants/{grant.id}")
    assert f"{label} approved it" in words(page) and "<b>Ana" not in page.text
    assert label in " ".join(cli("show", grant.id, gate=gate).split())
    (receipt := tmp_path / "receipt").write_text(cli("audit", "receipt", grant.id, gate=gate))
    assert f"by {label}" in cli("audit", "verify", receipt, "--key", gate.folder / "signing.pub")


@contextmanager
def answering(respond):
    """A provider that has only its discovery document."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = respond(f"http://127.0.0.1:{self.server.server_port}")
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def document(issuer, **changes):
    endpoints = dict.fromkeys(["authorization_endpoint", "token_endpoint", "jwks_uri"], f"{issuer}/x")
    return {"issuer": issuer} | endpoints | changes


@pytest.mark.parametrize(
    ("respond", "said"),
    [
        (lambda _: (500, b""), "answered 500 for /.well-known/openid-configuration"),
        (lambda _: (200, b"<html>Welcome"), "makes no sense"),
        (lambda _: (200, []), "makes no sense"),
        (lambda issuer: (200, {"issuer": issuer}), "names no authorization_endpoint"),
        (lambda issuer: (200, document(issuer, token_endpoint=None)), "names no token_endpoint"),
        (lambda _: (200, b" " * 2**21), "answer of over"),
        (lambda issuer: (200, document(issuer) | {"issuer": "http://localhost:1"}), "calls itself"),
        (lambda issuer: (200, document(issuer, authorization_endpoint="javascript:1")), "is not https://"),
    ],
)
def test_a_provider_that_answers_rubbish_gets_a_clear_page(gate, provider, ana, respond, said):
    with answering(respond) as issuer:
        edit(gate, provider.issuer, issuer)
        answer = eventually(lambda: (one := ana.get("/login/sso", follow_redirects=False)).is_error and one)
    assert answer.status_code == 503 and said in words(answer) and "Reviewer's token" in words(answer)


def test_the_groups_scope_is_asked_for_where_it_is_offered_unless_scopes_are_set(gate, provider, ana):
    def scope():
        return httpx.URL(ana.get("/login/sso", follow_redirects=False).headers["location"]).params["scope"]

    with answering(lambda issuer: (200, document(issuer, scopes_supported=["openid", "groups"]))) as issuer:
        edit(gate, provider.issuer, issuer)
        eventually(lambda: scope() == "openid email profile groups")
        edit(gate, "[sso]\n", '[sso]\nscopes = ["profile", "teams"]\n')
        eventually(lambda: scope() == "openid profile teams")


def test_a_null_in_the_providers_document_is_as_if_left_out(gate, provider, ana):
    with answering(lambda issuer: (200, document(issuer, scopes_supported=None, userinfo_endpoint=None))) as issuer:
        edit(gate, provider.issuer, issuer)
        eventually(lambda: ana.get("/login/sso", follow_redirects=False).headers.get("location", "").startswith(issuer))


def test_a_provider_that_is_down_stops_neither_the_start_nor_tokens(provider):
    table = sso_table(f"http://127.0.0.1:{free_port()}", provider.secret_file)
    with LocalGate(web=True, config=table) as gate, Visitor(gate.url) as visitor:
        assert "Cannot reach the sign-on provider" in words(visitor.sign_on())
        visitor.post("/login", data={"token": gate.tokens["reviewer"]})
        assert visitor.is_in and state(gate, approved(gate)) == "APPROVED"
        assert "Cannot reach the sign-on provider" in gate.log


@pytest.mark.unforked
def test_authlib_is_not_loaded_before_someone_signs_on(provider):
    with LocalGate(web=True, config=provider.table(), env={"PYTHONPROFILEIMPORTTIME": "1"}) as gate:
        with Visitor(gate.url) as visitor:
            assert not visitor.is_in and "authlib" not in gate.log
            visitor.sign_on()
        assert "authlib" in gate.log


def test_a_provider_that_hangs_is_given_up_on(provider, monkeypatch):
    monkeypatch.setattr(talking, "TIMEOUT_SECONDS", 0.2)
    given_up = threading.Event()
    with answering(lambda _: given_up.wait(30) and (200, b"")) as issuer:
        sso = Sso(issuer=issuer, client_id="x", client_secret_file=Path("unread"))
        with pytest.raises(SendlatchError, match="did not answer"):
            asyncio.run(talking.address(sso, "secret", "http://127.0.0.1:1/", challenge_of("attempt")))
        given_up.set()


def test_a_missing_client_secret_is_found_at_the_start(provider, tmp_path):
    with (
        pytest.raises(SendlatchError, match="no-such-file"),
        LocalGate(web=True, config=sso_table(provider.issuer, tmp_path / "no-such-file")),
    ):
        pass


def test_behind_a_proxy_one_sidecar_finishes_what_another_began(provider, store_url):
    public = "https://review.acme.example"
    options = {"web": True, "store": store_url, "config": provider.table(), "env": {"SENDLATCH_PUBLIC_URL": public}}
    with LocalGate(**options) as one, LocalGate(**options) as other, httpx.Client(trust_env=False) as http:
        assert f'href="{public}/login/sso"' in http.get(f"{one.url}/login").text
        left = http.get(f"{one.url}/login/sso?next=/me", headers={"host": "review.acme.example"})
        cookie, *attributes = left.headers["set-cookie"].split("; ")
        assert cookie.startswith("__Host-") and "Secure" in attributes
        back = httpx.URL(http.get(left.headers["location"]).headers["location"])
        assert str(back).startswith(f"{public}/login/sso/callback?")
        done = http.post(other.url + back.path, data=dict(back.params), headers={"cookie": cookie, "origin": public})
        assert done.headers["location"] == "/me"
        session = done.headers.get_list("set-cookie")[0].partition(";")[0]
        assert "Ana Ruiz" in http.get(f"{one.url}/me", headers={"cookie": session}).text
