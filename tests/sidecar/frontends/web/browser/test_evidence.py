"""The auditor's question, and the statistics, in a browser far from UTC."""

from zoneinfo import ZoneInfo

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.sidecar.frontends.web.browser.conftest import signed_in
from tests.support import approved, cli, email

ZONE = "Pacific/Kiritimati"


@pytest.fixture
def far(browser, gate):
    yield from signed_in(browser, gate, timezone_id=ZONE, viewport={"width": 320, "height": 640})


def is_usable(page):
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert [one["id"] for one in Axe().run(page).response["violations"]] == []
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_auditor_finds_who_approved_an_email_and_takes_away_proof(gate, far, tmp_path):
    grant, _ = (approved(gate, email(to=to), send=True) for to in ("zoe@client.example", "yan@client.example"))
    gate.agent.wait(grant.id)
    local = grant.create_time.astimezone(ZoneInfo(ZONE))
    far.get_by_role("link", name="All", exact=True).click()
    far.get_by_label("Person or words").fill("zoe@client.example")
    far.get_by_label("Approved by").fill("reviewer")
    far.get_by_label("Since").fill("03/04/2027")
    far.get_by_role("button", name="Filter").click()
    expect(far.get_by_role("alert")).to_contain_text("ambiguous")
    for label in ("Since", "Until"):
        far.get_by_label(label).fill(f"{local:%d %b %Y}")
    far.get_by_role("button", name="Filter").click()
    expect(far.locator("[data-row]")).to_contain_text(f"Requested {local:%a %d %b %Y, %H:%M} · Approved by reviewer")
    assert is_usable(far)

    far.locator("[data-row]").click()
    for link, name in (("Download the email", "sent.eml"), ("Download its receipt", "receipt.jws")):
        with far.expect_download() as download:
            far.get_by_role("link", name=link).click()
        download.value.save_as(tmp_path / name)
    files = (tmp_path / "receipt.jws", "--key", gate.folder / "signing.pub", "--action", tmp_path / "sent.eml")
    assert "is for the email" in cli("audit", "verify", *files)


def test_the_statistics_are_the_terminals_and_can_be_read_by_anyone(gate, far):
    agent = gate.client(gate.add_token("charted", "agent"))
    first, second = (agent.request(email()) for _ in range(2))
    gate.reviewer.approve(first.id, first.fingerprint)
    gate.reviewer.reject(second.id)
    far.get_by_role("link", name="Statistics").click()
    expect(far.get_by_role("img", name="Emails requested each day")).to_be_visible()
    row = far.get_by_role("region", name="By agent").get_by_role("row", name="charted")
    assert row.get_by_role("cell").all_inner_texts()[:7] == ["2", "0", "0", "2", "50%", "0%", "50%"]
    assert is_usable(far)
    far.goto("/stats?until=2020-01-01")
    expect(far.get_by_text(f"up to Wed 01 Jan 2020 ({ZONE})")).to_be_visible()
    expect(far.get_by_text("There are none.")).to_be_visible()
    assert (
        far.request.get("/stats.csv").body().decode("utf-8-sig").splitlines()[:2]
        == (cli("stats", "--csv", gate=gate).splitlines()[:2])
    )
    assert "is not known" in far.request.get("/stats?zone=../Mars").text()


def test_a_browser_that_does_not_know_its_zone_gets_utc(far):
    far.add_init_script("Intl.DateTimeFormat.prototype.resolvedOptions = () => ({timeZone: 'Etc/Unknown'})")
    far.reload()
    far.get_by_role("link", name="Statistics").click()
    expect(far.get_by_text("at any time (UTC)")).to_be_visible()
