import asyncio
import re
import threading

import httpx
import pytest

from sendlatch import Attachment
from sendlatch.testing import LocalGate
from tests.support import batch, cli, email, events, eventually, state
from tests.support.policy import rule
from tests.support.smtp import ScriptedSmtp
from tests.support.sso import Visitor


def signed_in(gate, token):
    http = httpx.Client(base_url=gate.url, trust_env=False)
    assert http.post("/login", data={"token": token}).status_code == 303
    return http


def form(http, grant):
    return dict(re.findall(r'name="(csrf|shown)" value="([^"]*)"', http.get(f"/grants/{grant.id}").text)) | {
        "decision": "approve"
    }


@pytest.mark.parametrize("token", ["agent", "adapter", "wrong", ""])
def test_only_a_reviewer_signs_in(gate, token):
    answer = httpx.post(f"{gate.url}/login", data={"token": gate.tokens.get(token, token)}, trust_env=False)
    assert answer.status_code in (401, 403) and not answer.cookies


def test_get_and_head_change_nothing_and_strangers_see_nothing(gate):
    grant = gate.agent.request(
        email(
            subject="Confidential",
            html="Confidential",
            attachments=Attachment(filename="a.html", content=b"Confidential"),
        )
    )
    http, far = (
        signed_in(gate, gate.tokens["reviewer"]),
        signed_in(gate, gate.add_token("far", "reviewer", tenants=["far"])),
    )
    query, before = form(http, grant) | {"task": grant.task}, events(gate.reviewer)
    for path in (
        "/",
        "/task",
        "/logout",
        *(f"/grants/{grant.id}{rest}" for rest in ("", "/edit", "/preview", "/files/0", "/files/html")),
    ):
        for method in ("GET", "HEAD"):
            answer = http.request(method, path, params=query)
            assert "default-src 'none'" in answer.headers["content-security-policy"] and answer.status_code < 500
        for stranger in (far, httpx.Client(base_url=gate.url, trust_env=False)):
            assert "Confidential" not in stranger.get(path, params=query, follow_redirects=True).text
    assert events(gate.reviewer) == before
    assert (
        http.get(f"/grants/{grant.id}/preview")
        .headers["content-security-policy"]
        .startswith("sandbox allow-same-origin; default-src 'none';")
    )
    assert http.get(f"/grants/{grant.id}/files/0").headers["content-type"] == "application/octet-stream"


def test_a_forged_form_or_host_decides_nothing(gate):
    grant, http = gate.agent.request(email()), signed_in(gate, gate.tokens["reviewer"])
    good, others = form(http, grant), form(signed_in(gate, gate.tokens["reviewer"]), grant)
    for data, headers, status in [
        (good | {"csrf": ""}, {}, 403),
        (others, {}, 403),
        (good, {"origin": "http://127.0.0.1:1"}, 403),
        (good, {"sec-fetch-site": "same-site"}, 403),
        (good, {"host": "evil.example"}, 400),
        (good | {"shown": f"{grant.id}:{'0' * 64}:0"}, {}, 409),
    ]:
        assert http.post(f"/grants/{grant.id}", data=data, headers=headers).status_code == status
        assert state(gate, grant) == "PENDING"
    assert (http.post(f"/grants/{grant.id}", data=good).status_code, state(gate, grant)) == (303, "APPROVED")


def test_a_sign_in_ends_when_its_token_is_removed(gate):
    http = signed_in(gate, gate.add_token("leaver", "reviewer"))
    assert http.get("/").status_code == 200
    cli("token", "remove", "leaver", "--config", gate.config)
    eventually(lambda: http.get("/").status_code == 303, 5)


def test_behind_tls_the_cookie_is_secure_and_sign_in_goes_nowhere_else():
    with LocalGate(web=True, env={"SENDLATCH_PUBLIC_URL": "https://Review.example/"}) as gate:
        proxied = {"host": "review.example", "origin": "https://review.example"}
        answer = httpx.post(
            f"{gate.url}/login?next=//evil.example",
            data={"token": gate.tokens["reviewer"]},
            headers=proxied,
            trust_env=False,
        )
        assert re.match("__Host-sendlatch=.*HttpOnly.*SameSite=lax; Secure", answer.headers["set-cookie"])
        assert answer.headers["location"] == "/"
        assert cli("login-link", gate=gate).startswith("https://review.example/login/")


def test_the_server_approves_danger_only_with_the_second_steps_tick(gate):
    grant, http = gate.agent.request(email(to="pay@acrne.example")), signed_in(gate, gate.tokens["reviewer"])
    first = form(http, grant)
    for data in (first, first, first | {"understood": "yes"}):
        assert http.post(f"/grants/{grant.id}", data=data).headers["location"].endswith("/confirm")
    assert state(gate, grant) == "PENDING"
    http.post(f"/grants/{grant.id}", data=first | {"understood": first["shown"]})
    assert state(gate, grant) == "APPROVED"


@pytest.mark.parametrize(
    "scope", ["", "tenant=default", "tenant=default&field=task&name=", "field=tenant&name=default"]
)
def test_a_stop_that_names_nothing_stops_nothing(gate, scope):
    grant, http = gate.agent.request(email()), signed_in(gate, gate.tokens["reviewer"])
    assert http.post("/stop", data=form(http, grant) | {"scope": scope}).status_code == 400
    assert state(gate, grant) == "PENDING"


@pytest.mark.slow
def test_no_email_is_claimed_after_a_stop_and_every_one_that_went_is_called_too_late():
    page_is_open = threading.Event()

    class Slow(ScriptedSmtp):
        async def handle_DATA(self, *arguments):
            await asyncio.to_thread(page_is_open.wait, 30)
            await asyncio.sleep(0.5)
            return await super().handle_DATA(*arguments)

    policy = rule("all", "true", "allow", budget=60, undo="1s")
    with Slow() as smtp, LocalGate(mail=smtp.url, web=True, policy=policy) as gate:
        http = signed_in(gate, gate.tokens["reviewer"])
        batch(gate.agent, "request", [{"action": email(task="t", text=str(n)), "send": True} for n in range(60)])
        fields = dict(re.findall(r'name="(csrf|opened)" value="([^"]*)"', http.get("/?view=approved").text))
        page_is_open.set()
        eventually(lambda: smtp.received)
        answer = http.post("/stop", data=fields | {"scope": "tenant=default&field=task&name=t"})
        told = httpx.URL(answer.headers["location"]).params
        eventually(lambda: not gate.reviewer.list(states=["approved", "consumed"]))
        kinds = [event["kind"] for event in events(gate.reviewer)]
        assert "consumed" not in kinds[kinds.index("revoked") :]
        assert set(told["ids"].split()) == {grant.id for grant in gate.reviewer.list(states=["sent"])}
        assert int(told["stopped"]) == 60 - len(smtp.received) > 0


def test_an_address_without_a_page_gets_the_products_own(gate):
    with Visitor(gate.url) as http:
        http.post("/login", data={"token": gate.tokens["reviewer"]})
        for path, status in (("/nowhere", 404), ("/static/none.css", 404), ("/logout", 405)):
            answer = http.get(path)
            assert (answer.status_code, "no page at this address" in answer.text) == (status, True)
            assert "Sign out" in answer.text and "content-security-policy" in answer.headers
