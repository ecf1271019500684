"""Mailboxes that share a sidecar, each named for its sender, so that one test's pause leaves the others alone."""

from tests.support import approved, email


def mailbox(name, url, **settings):
    lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
    return f'[[tenants.default.mail]]\nname = "{name}"\nurl = "{url}"\nsenders = ["{name}@acme.example"]\n{lines}'


def from_(name, to="team@acme.example", **fields):
    return email(sender=f"{name}@acme.example", to=to, **fields)


def start(gate, name, to="team@acme.example", **fields):
    return approved(gate, from_(name, to, **fields), send=True)


def ended(gate, grant):
    return gate.agent.wait(grant.id, 90)


def pauses(gate, name, what="paused"):
    return [line for line in gate.log.splitlines() if f"mailer {what}" in line and f'"{name}"' in line]
