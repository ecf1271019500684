"""The corpus's HTML templates, filled in as a program would."""

import re

from tests.support import corpus

_VALUES = {
    "Product Name": "Acme Books",
    "Company Name, LLC": "Acme, LLC",
    "Credit Card Statement Name": "ACME BOOKS",
    "Sender Name": "Dana",
    "amount": "$45.00",
    "total": "$45.00",
    "attachment_name": "notes.pdf",
    "attachment_size": "120 KB",
    "attachment_type": "PDF",
    "body": "The second draft reads well. Can we send it on Friday?",
    "browser_name": "Firefox",
    "operating_system": "Windows",
    "credit_card_brand": "Visa",
    "credit_card_last_four": "4242",
    "description": "Team plan, one month",
    "email address": "ana@customer.example",
    "email_address": "ana@customer.example",
    "support_email": "help@acme.example",
    "invite_sender_organization_name": "Northwind",
    "invoice_id": "INV-1042",
    "receipt_id": "R-2210",
    "timestamp": "10:42 on 3 March",
    "trial_length": "14",
    "username": "ana",
    "something": "this",
    "value": "this",
}
_BY_ENDING = {"url": "https://app.acme.example/{}", "date": "3 March 2026", "name": "Ana Ruiz"}


def _value(found):
    name = found[1] or found[2]
    return _VALUES.get(name) or _BY_ENDING[name.rpartition("_")[2]].format(name.removesuffix("_url"))


def _filled(source):
    source = re.sub(r"\{\{[#/].*?\}\}", "", source)
    return re.sub(r"\\?\{\{\s*(\w+)\s*\}\}|\[([A-Z][\w ]* Name(?:, LLC)?|email address)\]", _value, source)


def templates():
    """The `html` and `text` of each, by name. Some have no text."""
    found = {}
    for path in sorted((corpus() / "html").glob("*/*.html")):
        text = path.with_suffix(".txt")
        bodies = {"html": path.read_text(), "text": text.read_text() if text.exists() else ""}
        found[f"{path.parent.name}/{path.stem}"] = {name: _filled(body) for name, body in bodies.items()}
    return found
