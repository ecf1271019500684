"""One email of each shape, through every step that handles it whole."""

import os
from email.message import EmailMessage

from sendlatch import Attachment, State
from sendlatch.adapter import EmailAdapter, render
from tests.bench.lives import BODY, email
from tests.bench.seed import prose
from tests.bench.servers import ROOMY
from tests.bench.wide.meter import Meter
from tests.support import approved
from tests.support.listener import ListeningGate, grant_id
from tests.support.mailbox_apis import FakeGmail, FakeGraph
from tests.support.resend import API_KEY, FakeResend
from tests.support.smtp import ScriptedSmtp

_ROW = '<tr><td style="color:#333"><a href="https://shop.example/item/{0}">Item {0}</a> is back in stock.</td></tr>\n'
_MAX_RESEND_RECIPIENTS = 50
_MAX_GRAPH_BYTES = 2_900_000


def _each(template, count):
    return "".join(template.format(number, words=prose(8)) for number in range(count))


def _html(markup):
    return {"text": "", "html": markup}


def _markdown(source):
    return {"text": "", "markdown": source}


def _people(count):
    return [f"Person {n} <{os.urandom(5).hex()}@{prose(1)}{n}.example>" for n in range(count)]


def _saved_email():
    saved = EmailMessage()
    saved["From"], saved["To"], saved["Subject"] = "ann@customer.example", "bot@acme.example", prose(5)
    saved.set_content(prose(1500))
    saved.add_alternative(f"<table>{_each(_ROW, 100)}</table>", subtype="html")
    return saved.as_bytes()


def _invitation(count):
    guests = _each("ATTENDEE;CN=Guest {0}:mailto:guest{0}@customer.example\r\n", count)
    event = f"BEGIN:VEVENT\r\nUID:1\r\nDTSTART:20300107T090000Z\r\nSUMMARY:{prose(4)}\r\n{guests}END:VEVENT\r\n"
    content = f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nMETHOD:REQUEST\r\n{event}END:VCALENDAR\r\n".encode()
    return Attachment(filename="invite.ics", content_type="text/calendar", content=content)


def _files(count, name, content):
    return {"attachments": [Attachment(filename=f"{n}{name}", content=content()) for n in range(count)]}


#: What is counted, its usual number, and the email's fields.
SHAPES = {
    "lines of text": (1000, lambda n: {"text": _each("{words}.\n", n)}),
    "words on one line": (8000, lambda n: {"text": prose(n)}),
    "characters without a space": (50_000, lambda n: {"text": os.urandom(n // 2).hex()}),
    "lines of Russian and Chinese": (1000, lambda n: {"text": _each("Заказ {0} отправлен. 订单已发货。\n", n)}),
    "quoted lines": (1000, lambda n: {"text": "Yes.\n\nOn Monday, Ann wrote:\n" + _each("> > {words}\n", n)}),
    "links in text": (300, lambda n: {"text": _each("See https://site{0}.example/{0} for ${0}.50\n", n)}),
    "HTML rows": (700, lambda n: _html(f"<table>{_each(_ROW, n)}</table>")),
    "HTML paragraphs, with other text": (
        500,
        lambda n: {"text": _each("{words}.\n\n", n), "html": _each("<p>{words}.</p>", n)},
    ),
    "HTML levels": (20, lambda n: _html((_each("<div>{words}", n) + "</div>" * n) * 10)),
    "CSS rules": (
        200,
        lambda n: _html(f"<style>{_each('div .c{0}{{margin:{0}px}}', n)}</style>{_each('<p class=c{0}>{words}', n)}"),
    ),
    "hidden passages": (200, lambda n: _html(_each('<p>{words}<span style="display:none">{words}</span></p>', n))),
    "Markdown sections": (
        50,
        lambda n: _markdown(_each("## Part {0}\n\n- **{words}** [more](https://shop.example/{0})\n\n", n)),
    ),
    "Markdown table rows": (100, lambda n: _markdown("| No | Item |\n|---|---|\n" + _each("| {0} | {words} |\n", n))),
    "recipients": (100, lambda n: {"to": _people(n)}),
    "references": (100, lambda n: {"references": [f"<{os.urandom(9).hex()}@mail.example>" for _ in range(n)]}),
    "attachments of 100 KB": (10, lambda n: _files(n, ".pdf", lambda: os.urandom(100_000))),
    "attached emails": (3, lambda n: _files(n, ".eml", _saved_email)),
    "guests of an invitation": (100, lambda n: {"attachments": _invitation(n)}),
}


def _pages(meter, grant, *pages):
    meter.page("review", f"/grants/{grant.id}")
    for page in pages:
        meter.page(page, f"/grants/{grant.id}/{page}")
    meter.command("show", "show", grant.id)


def _life(meter, size, fields_of, transports):
    gate, fields = meter.gate, fields_of(size)
    first = meter("Request", gate.agent.request, meter("compose", email, **fields))
    _pages(meter, first, "preview", "edit")
    gate.reviewer.request_changes(first.id, "Shorter, please.")
    grant = gate.agent.request(email(**fields_of(size)), revises=first.id)
    meter.page("redraft", f"/grants/{grant.id}")
    edit = email(**fields)
    grant = meter("Approve with an edit", gate.reviewer.approve, grant.id, grant.fingerprint, edited=edit)
    claimed = meter("Consume", gate.adapter.consume, grant.id, edit)
    meter("Report", gate.adapter.report, claimed, "accepted")
    message = meter("render", render, edit, claimed.message_id, claimed.date)
    grant_id(meter("SMTP listener", gate.submit, message.mime, [one.address for one in edit.to]))
    too_large = {"Resend": len(edit.to) > _MAX_RESEND_RECIPIENTS, "Graph": len(message.mime) > _MAX_GRAPH_BYTES}
    for name, adapter in transports.items():
        if not too_large.get(name):
            ready = approved(gate, email(**fields))
            sent = meter(f"send by {name}", adapter.send, ready.id, ready.action)
            assert sent.state is State.SENT, sent.reason


def _context(meter, size):
    context = [_saved_email() for _ in range(size)]
    grant = meter("Request", meter.gate.agent.request, email(), context=context)
    _pages(meter, grant)


def _transports(bench, stack, gate):
    smtp, resend, gmail, graph = (
        stack.enter_context(one()) for one in (ScriptedSmtp, FakeResend, FakeGmail, FakeGraph)
    )
    folders = [bench.folder / name for name in ("gmail", "graph")]
    for folder in folders:
        folder.mkdir()
    ways = {
        "SMTP": (smtp.url, {}),
        "Maildir": (f"maildir:{bench.folder}/mail", {}),
        "Resend": (resend.url, {"password": API_KEY}),
        "Gmail": (gmail.url, {"oauth": gmail.oauth(folders[0])}),
        "Graph": (graph.url, {"oauth": graph.oauth(folders[1])}),
    }
    return {name: stack.enter_context(EmailAdapter(gate.adapter, url, **more)) for name, (url, more) in ways.items()}


def measure(bench, stack, new_store):
    config = f'{ROOMY}[tenants.default.mail]\nsenders = ["*"]'
    gate = stack.enter_context(ListeningGate(config=config, store=new_store(), web=True))
    meter, transports = stack.enter_context(Meter(gate)), _transports(bench, stack, gate)
    _life(meter, 1, lambda _: _markdown(BODY), transports)  # Loads what is loaded at first use.
    meter.take()
    for shape, (usual, fields_of) in SHAPES.items():
        yield shape, meter.at_both_sizes(usual, _life, fields_of, transports)
    yield "emails as context", meter.at_both_sizes(5, _context)
