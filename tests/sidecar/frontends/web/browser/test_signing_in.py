import json
import re
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from sendlatch.testing import LocalGate, free_port
from sendlatch.v1.login_pb2 import CreateLoginLinkRequest
from tests.support import email, eventually, program, state
from tests.support.campaigns import campaign
from tests.support.tls import write_certificates

NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:PORT ssl;
        ssl_certificate server;
        ssl_certificate_key server-key;
        location / { proxy_pass PAGE; proxy_set_header Host $http_host; }
    }
}
"""


def until(page, name, condition):
    """Presses a button until it acts, since a page ignores a press that comes too soon after it opened."""

    def acted():
        page.get_by_role("button", name=re.compile(name)).last.click()
        page.wait_for_timeout(300)
        return condition()

    eventually(acted)


def asks_to_sign_in(page):
    return lambda: page.get_by_label("Reviewer's token").is_visible()


def sign_in(gate, page):
    page.get_by_label("Reviewer's token").fill(gate.tokens["reviewer"])
    with page.expect_navigation():
        page.keyboard.press("Enter")


def start_rejecting(page, grant):
    page.goto(grant.review_url)
    reason = page.locator("details", has=page.locator("[name=decision][value=reject]")).locator("[name=reason]")
    eventually(lambda: page.keyboard.press("r") or page.wait_for_timeout(200) or reason.is_visible())
    reason.fill("Wrong week")
    return reason


def test_an_edit_made_after_the_sign_in_ended_comes_back_undecided(gate, page):
    grant, typed = gate.agent.request(email()), "\nZoë <b>&amp;\n" * 500
    page.goto(f"/grants/{grant.id}/edit")
    page.locator("[name=text]").fill(typed)
    page.context.clear_cookies()
    until(page, "Approve my version", asks_to_sign_in(page))
    page.reload()
    sign_in(gate, page)
    expect(page.locator("[name=text]")).to_have_value(typed)
    expect(page.get_by_text("nothing was decided")).to_be_visible()
    assert state(gate, grant) == "PENDING" and "Zo" not in page.evaluate("JSON.stringify(localStorage)")


def test_a_reason_comes_back_after_a_double_tap_on_a_link_even_if_the_grant_has_ended(gate, page):
    grant = gate.agent.request(email())
    reason = start_rejecting(page, grant)
    page.evaluate("localStorage.clear()")  # Without its key, the session is as good as ended.
    with page.expect_navigation():
        reason.press("Enter")
    gate.reviewer.revoke(grant.id)

    page.goto(link := gate.reviewer.call(CreateLoginLinkRequest()).url)
    # The first tap reaches the sidecar, and its answer is dropped for the second's.
    page.evaluate("""url => fetch(url, {method: "POST", credentials: "omit", redirect: "manual",
        body: new URLSearchParams(new FormData(document.forms[0]))})""", link)  # fmt: skip
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(grant.review_url)
    expect(page.get_by_label("You had typed")).to_have_value("Wrong week")


def test_a_second_enter_on_the_sign_in_form_does_not_send_the_reason_that_comes_back(gate, page):
    grant = gate.agent.request(email())
    reason = start_rejecting(page, grant)
    page.context.clear_cookies()
    with page.expect_navigation():
        reason.press("Enter")
    # The page's time stands still, so it has only just opened however slow this machine is.
    page.add_init_script("performance.now = () => 1e9")
    sign_in(gate, page)
    expect(reason).to_have_value("Wrong week")
    reason.press("Enter")
    expect(page.get_by_text("was ignored")).to_be_visible()
    assert state(gate, grant) == "PENDING"


@pytest.mark.parametrize("storage", ["return null", "throw new DOMException('Denied', 'SecurityError')"])
def test_a_browser_without_site_storage_signs_in_decides_and_is_shown_its_typing(gate, browser, storage):
    grant, drafts, errors = gate.agent.request(email()), campaign(gate, 3), []
    with browser.new_context(base_url=gate.url) as context:
        context.add_init_script(f"""for (const name of ["localStorage", "sessionStorage"])
            Object.defineProperty(window, name, {{get() {{ {storage} }}}})""")
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto("/")
        sign_in(gate, page)
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        reason = start_rejecting(page, grant)
        context.clear_cookies()
        with page.expect_navigation():
            reason.press("Enter")
        sign_in(gate, page)
        expect(page.locator("[data-typed=reason]")).to_have_value("Wrong week")

        page.goto(f"/task?tenant=default&task={drafts[0].task}")
        page.get_by_role("button", name="Tick all 3").click()
        with page.expect_navigation():
            page.get_by_role("button", name="Approve 3 ticked").click()
    assert (state(gate, grant), state(gate, drafts[0]), errors) == ("PENDING", "APPROVED", [])


def test_a_browser_that_keeps_no_cookie_says_so_before_a_link_is_spent(gate, browser, tmp_path):
    (tmp_path / "Default").mkdir()
    blocked = {"profile": {"default_content_setting_values": {"cookies": 2}}}
    (tmp_path / "Default/Preferences").write_text(json.dumps(blocked))
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    link = gate.reviewer.call(CreateLoginLinkRequest()).url
    with browser.browser_type.launch_persistent_context(tmp_path, executable_path=chromium) as context:
        context.pages[0].goto(link)
        expect(context.pages[0].get_by_text("Allow cookies")).to_be_visible()
    with browser.new_page() as page:
        page.goto(link)
        expect(page.get_by_text("Allow cookies")).to_be_hidden()
        assert not page.context.cookies()


def test_what_another_port_gets_from_the_browser_decides_nothing(gate, page):
    got = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            got.append(self.headers["cookie"])
            self.send_error(404)

    grant = gate.agent.request(email())
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{neighbour.server_port}/grants/{grant.id}")
        finally:
            neighbour.shutdown()
    assert page.evaluate("localStorage.length") == 0

    with httpx.Client(headers={"cookie": got[0]}, trust_env=False) as http:
        form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', http.get(grant.review_url).text))
        assert form["csrf"] and form["shown"]
        for guess in ({}, {"key": ""}, {"key": got[0].rpartition(".")[2]}):
            assert http.post(grant.review_url, data=form | guess | {"decision": "approve"}).status_code == 401
    assert state(gate, grant) == "PENDING"

    other_tab = page.context.new_page()
    other_tab.goto(grant.review_url)
    until(other_tab, "^Approve", lambda: state(gate, grant) == "APPROVED")


@contextmanager
def nginx(folder, port, page_url):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    write_certificates(folder, mutual=False)
    (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)).replace("PAGE", page_url))
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            eventually(listening)
            yield
        finally:
            proxy.terminate()


def test_a_reviewer_signs_in_and_approves_behind_a_tls_proxy(browser, tmp_path):
    port = free_port()
    with (
        LocalGate(web=True, env={"SENDLATCH_PUBLIC_URL": f"https://127.0.0.1:{port}"}) as gate,
        nginx(tmp_path, port, gate.url),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        grant, page = gate.agent.request(email(html="<p>All green.</p>")), context.new_page()
        page.goto(grant.review_url)
        page.goto(gate.reviewer.call(CreateLoginLinkRequest()).url)
        page.get_by_role("button", name="Sign in").click()
        expect(page).to_have_url(f"https://127.0.0.1:{port}/grants/{grant.id}")
        expect(page.frame_locator("iframe").get_by_text("All green.")).to_be_visible()
        assert [(one["name"], one["secure"]) for one in context.cookies()] == [("__Host-sendlatch", True)]
        until(page, "^Approve", lambda: state(gate, grant) == "APPROVED")
