"""Redraws docs/review.png from the page as it is now. Run it as `python -m tests.support.screenshot`."""

import shutil

from playwright.sync_api import expect, sync_playwright

from sendlatch import Attachment, compose
from sendlatch.testing import LocalGate
from tests.support import ROOT

CONFIG = """
[tenants.default.mail]
name = "Billing"
url = "maildir:mail"
senders = ["*@acme.example"]
"""
POLICY = """
[[rules]]
name = "outside-mail"
when = '"external" in flags'
effect = "review"
undo = "10m"
"""


def main():
    invoice = compose(
        sender="Acme Billing <billing@acme.example>",
        to="Northwind Accounts <accounts@northwind.example>",
        bcc="archive@acrne.example",
        subject="Invoice 2041 is due on Friday",
        markdown="Hello,\n\nInvoice **2041** for 4,800 EUR is due on Friday. "
        "You can pay at [acme.example/pay](https://pay.acrne.example/2041).\n\nAcme Billing",
        attachments=[Attachment(filename="Invoice 2041.pdf", content=b"%PDF-1.7\n".ljust(84_000))],
        task="overdue-invoices",
    )
    with LocalGate(web=True, config=CONFIG, policy=POLICY) as gate, sync_playwright() as playwright:
        grant = gate.client(gate.add_token("billing-bot", "agent")).request(invoice, send=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=gate.url, viewport={"width": 1200, "height": 900}, timezone_id="UTC")
        page.goto(f"/grants/{grant.id}")
        page.get_by_label("Reviewer's token").fill(gate.tokens["reviewer"])
        page.keyboard.press("Enter")
        # The buttons are dimmed for a moment after a page opens.
        expect(page.get_by_role("button", name="Approve and send")).to_be_enabled(timeout=30_000)
        page.screenshot(path=ROOT / "docs/review.png", animations="disabled")
        browser.close()


if __name__ == "__main__":
    main()
