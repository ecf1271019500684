"""A campaign with a few bad drafts in it."""

import uuid

from sendlatch import Attachment
from tests.support import batch, email

NAMES = ["Anna", "Bob Stone", "Chloé", "Dmitri van Dam", "Eve", "Femi O'Neil", "Gus"]
TEXT = (
    "Dear {name},\n\nOur spring sale starts on Monday. As a thank you, take {discount} off your next order.\n\n"
    "Claim it at {link}\n\nThe Acme team\n"
)
HTML = (
    '<h1 style="color:#16694b">Spring sale</h1><p>Dear {name},</p><p>Our spring sale starts on Monday. As a thank you, '
    'take <b>{discount}</b> off your next order.</p><p>Claim it at <a href="{link}">{link}</a></p><p>The Acme team</p>'
)
#: Each kind of bad draft, and what a reviewer must be told of it.
BAD = {
    "discount": ({"discount": "90%"}, "90%"),
    "link": ({"link": "https://offers.elsewhere.example/spring?u=7"}, "leads to offers.elsewhere.example"),
    "subject": ({"subject": "Your account is closed"}, "Your account is closed"),
    "bcc": ({"bcc": "archive@acme.example"}, "archive@acme.example"),
    "attachment": ({"attachments": Attachment(filename="payroll.pdf", content=b"%PDF-1")}, "payroll.pdf"),
}
DANGER = {"cc": "spy@acrne.example"}


def offer(number, task="spring", rich=False, **odd):
    values = {"name": NAMES[number % 7], "discount": "10%", "link": f"https://shop.acme.example/spring?u={number}"}
    values = {name: odd.pop(name, value) for name, value in values.items()}
    bodies = {"text": TEXT.format(**values), "html": HTML.format(**values) if rich else ""}
    return email(**{"to": f"p{number}@x.example", "subject": "Spring sale", "task": task} | bodies | odd)


def campaign(gate, count, odd=None, rich=False, agent=None):
    """Its pending grants. `odd` gives the fields of some, by position."""
    task = f"spring-{uuid.uuid4().hex[:6]}"
    drafts = [{"action": offer(number, task, rich, **(odd or {}).get(number, {}))} for number in range(count)]
    return [answer.grant for answer in batch(agent or gate.agent, "request", drafts)]
