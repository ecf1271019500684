"""Signing in, for a client with a cookie jar and no script."""

import html

import httpx
import pytest

from sendlatch.v1.login_pb2 import CreateLoginLinkRequest
from tests.support import email, state
from tests.support.sso import hidden


@pytest.fixture
def http(gate):
    with httpx.Client(base_url=gate.url, trust_env=False) as client:
        yield client


def sign_in(gate, http, fields=(), **options):
    return http.post("/login", data={"token": gate.tokens["reviewer"], **dict(fields)}, **options)


def test_sign_in_returns_only_to_a_page_of_this_site(gate, http):
    for wanted in ("/grants/g1/edit", "/?view=all&q=a%20b", "/task?task=x"):
        assert sign_in(gate, http, params={"next": wanted}).headers["location"] == wanted
    for away in ("//a.example", "/\\a.example", "https://a.example/", "/\t/a.example", "/?\r\na: b", "/logout", "/x"):
        assert sign_in(gate, http, params={"next": away}).headers["location"] == "/"


def test_a_link_returns_to_the_wanted_page_and_takes_a_double_tap(gate, http):
    http.get("/grants/g1", follow_redirects=True)
    link = gate.reviewer.call(CreateLoginLinkRequest()).url
    form, opened_again = hidden(http.get(link)), hidden(http.get(link))
    for tap in [http.build_request("POST", link, data=form) for _ in range(2)]:
        assert http.send(tap).headers["location"] == "/grants/g1"
    assert http.get("/").status_code == 200
    assert http.post(link, data=opened_again).status_code == 401


def test_signing_in_ends_the_earlier_session_unless_it_fails(gate, http):
    earlier = {"cookie": sign_in(gate, http).headers["set-cookie"].partition(";")[0]}
    http.post("/login", data={"token": "wrong"})
    assert http.get("/", headers=earlier).status_code == 200
    sign_in(gate, http)
    assert (http.get("/", headers=earlier).status_code, http.get("/").status_code) == (303, 200)


def test_a_form_sent_too_late_decides_nothing_and_its_text_survives_a_wrong_token(gate, http):
    grant, reason = gate.agent.request(email()), "</textarea> Zoë & " * 1000
    sign_in(gate, http)
    form = hidden(http.get(f"/grants/{grant.id}")) | {"decision": "reject", "reason": reason}
    http.cookies.clear()
    asked = http.post(f"/grants/{grant.id}", data=form)
    asked_again = http.post("/login", data=hidden(asked) | {"token": "wrong"})
    for answer in (asked, asked_again, sign_in(gate, http, hidden(asked_again))):
        assert html.escape(reason) in answer.text
    from_before = http.post(f"/grants/{grant.id}", data=form)
    assert from_before.status_code == 403 and html.escape(reason) in from_before.text
    assert state(gate, grant) == "PENDING"


def test_a_cookie_cannot_shed_its_key(gate, http):
    name, _, session = sign_in(gate, http, {"key": "k"}).headers["set-cookie"].partition(";")[0].partition("=")
    assert http.get("/", headers={"cookie": f"{name}={session.partition('.')[0]}"}).status_code == 303


def test_a_browser_that_has_lost_its_key_can_sign_out(gate, http):
    cookie = {"cookie": sign_in(gate, http, {"key": "k"}).headers["set-cookie"].partition(";")[0]}
    assert http.post("/logout").status_code == 403
    http.post("/logout", data=hidden(http.get("/")))
    assert http.get("/", headers=cookie).status_code == 303


def test_large_forms_from_strangers_are_bounded_and_do_not_stop_a_sign_in(gate, http):
    assert 503 in (http.post("/login", content=b"a" * 2**23).status_code for _ in range(6))
    assert sign_in(gate, http).status_code == 303
