"""Chromium judges the gate's reading and the preview. DIFFERENTIAL_COUNT and DIFFERENTIAL_SEED choose the documents."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes, policy

import pytest

from sendlatch.adapter.mime import render
from sendlatch_sidecar.review.preview import preview
from sendlatch_sidecar.screening.characters import folded
from sendlatch_sidecar.screening.reading import Reading
from tests.bench.probes import signed_in
from tests.sidecar.frontends.web.browser.differential.chromium import DESKTOP, VIEWS, Frames, Ink
from tests.sidecar.frontends.web.browser.differential.documents import MARKER, Document, generated, marked
from tests.support import email
from tests.support.screening import alarms, screened
from tests.support.templates import templates

COUNT = int(os.environ.get("DIFFERENTIAL_COUNT", 2400))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", 1))
#: A mail program that runs no script and has remote content off.
MAIL_POLICY = "sandbox; default-src data: 'unsafe-inline'"


@pytest.fixture(scope="module")
def context(browser):
    with browser.new_context(offline=True) as context:
        yield context


@pytest.fixture(scope="module")
def mail(context):
    return Frames(context, MAIL_POLICY)


@pytest.fixture(scope="module")
def previews(context, module_gate):
    """Under the policy that a sidecar really sends with a preview."""
    grant = module_gate.agent.request(email(html="<p>All green.</p>"))
    with signed_in(module_gate) as http:
        response = http.get(f"/grants/{grant.id}/preview")
    assert response.text == preview(grant.action)
    return Frames(context, response.headers["content-security-policy"])


def as_sent(action):
    mime = render(action, "<1@acme.example>", datetime(2026, 1, 1, tzinfo=UTC)).mime
    return message_from_bytes(mime, policy=policy.default).get_body(["html"]).get_content()


@dataclass
class Case:
    document: Document
    reading: Reading
    sent: str
    preview: str
    #: The most that any view shows of each marker.
    ink: dict = field(default_factory=dict)
    in_preview: dict = field(default_factory=dict)
    views: list = field(default_factory=list)

    def word_faults(self, marker, ink):
        page = self.reading.page
        if ink is Ink.PLAIN and marker not in self.reading.words:
            yield "shown, but not in the reading"
        # One preview cannot be every screen at once, so what only another view shows may be listed beside it.
        listed = marker in page.conditional and self.views[0].ink[marker] < Ink.PLAIN
        if ink is Ink.PLAIN and self.in_preview[marker] < Ink.LEGIBLE and not listed:
            yield "shown, but not legible in the preview"
        if ink is Ink.NONE and marker in page.shown and marker not in page.conditional + page.labels:
            yield "hidden, but read as plainly shown"

    def faults(self):
        for marker, ink in self.ink.items():
            yield from ((fault, marker) for fault in self.word_faults(marker, ink))
        for target, text in {tuple(link) for view in self.views for link in view.links}:
            read = [link.text for link in self.reading.links if _url(link.target) == _url(target)]
            if _url(target) and not read:
                yield "a link that is not in the reading", target
            for marker in re.findall(MARKER, text):
                if read and self.ink.get(marker) is Ink.PLAIN and marker not in " ".join(read):
                    yield "a link's words, but not read as such", marker

    def unsettled(self):
        """The markers for which another view could change the verdict."""
        return [
            marker
            for marker, ink in self.ink.items()
            if ink < Ink.PLAIN and any([*self.word_faults(marker, ink), *self.word_faults(marker, Ink.PLAIN)])
        ]


def _url(target):
    """Without what a browser drops."""
    return re.sub(r"[\t\r\n]", "", target).strip()


def unflagged(documents):
    for document in documents:
        action = email(text="", html=document.html)
        found = screened(action)
        if not alarms(found.flags):
            yield Case(document, found.reading, as_sent(action), preview(action))


def judge(cases, mail, previews):
    markers = [sorted(set(re.findall(MARKER, case.sent))) for case in cases]
    shown = previews.look([(case.preview, each) for case, each in zip(cases, markers, strict=True)], DESKTOP)
    for case, seen in zip(cases, shown, strict=True):
        case.in_preview, case.ink = seen.ink, dict.fromkeys(seen.ink, Ink.NONE)
    for view in VIEWS:
        # Only a stylesheet can lay out a link in one view and not in another.
        left = [case for case in cases if not case.views or case.unsettled() or _may_vary(case.sent)]
        wanted = [(case.sent, case.unsettled() if case.views else list(case.ink)) for case in left]
        for case, seen in zip(left, mail.look(wanted, view), strict=True):
            case.views.append(seen)
            case.ink |= {marker: max(ink, case.ink[marker]) for marker, ink in seen.ink.items()}


def _may_vary(html):
    return all(word in html.lower() for word in ("href", "<style"))


def verdict(documents, mail, previews):
    """Gives the unflagged cases, after printing the figures and the shortest documents that fail."""
    cases = list(unflagged(documents))
    for start in range(0, len(cases), 200):
        judge(cases[start : start + 200], mail, previews)
    faults = defaultdict(dict)
    for case in sorted(cases, key=lambda case: len(case.sent)):
        for fault, what in case.faults():
            faults[fault].setdefault(case.document, what)
    inks = Counter(ink.name for case in cases for ink in case.ink.values())
    failed = {document for found in faults.values() for document in found}
    print(f"\n{len(documents)} documents, {len(cases)} unflagged, {len(failed)} failed. Their words: {dict(inks)}")
    for fault, found in faults.items():
        print(f"\n{fault}: {len(found)}")
        for document, what in list(found.items())[:40]:
            print(f"  {what} ({document.kind}) {ascii(document.html) if len(document.html) < 1000 else ''}")
    assert not previews.requests
    if failed:
        pytest.fail(f"{len(failed)} documents failed. The shortest are printed.")
    return cases


@pytest.mark.timeout(max(400, COUNT // 2))
def test_what_chromium_shows_of_generated_mail_is_read_and_previewed_or_flagged(mail, previews):
    cases = verdict(generated(COUNT, SEED), mail, previews)
    # Flagging everything would pass the rest.
    assert len(cases) >= 0.35 * COUNT
    assert sum(Ink.PLAIN in case.ink.values() for case in cases) >= 0.3 * COUNT


def test_what_chromium_shows_of_real_templates_is_read_and_previewed_or_flagged(mail, previews):
    filled = {name: bodies["html"] for name, bodies in templates().items()}
    cases = verdict([Document(name, marked(html)) for name, html in filled.items()], mail, previews)
    assert len(cases) >= len(filled) - 1
    assert all(list(case.ink.values()).count(Ink.PLAIN) >= 5 for case in cases)
    for case in cases:
        words = {word for view in case.views for word in re.findall(r"\w+", folded(view.text))}
        assert words <= set(re.findall(r"\w+", case.reading.words)), case.document.kind


def test_the_judge_tells_shown_from_hidden(mail):
    only_if = "<style>p{{display:none}}@media ({}){{p{{display:block}}}}</style><p>83222"
    shown_in = {
        "<p>83222": VIEWS,
        "<p style='margin-top:900px;font-size:10px;color:#999'>83222": VIEWS,
        "<img alt=83222 src=https://images.example/a.png>": VIEWS,
        "<style>p::after{content:'83222'}</style><p>": VIEWS,
        "<a href=https://links.example>83222</a>": VIEWS,
        "<body bgcolor=#101820 text=white>83222": VIEWS,
        "<noscript>83222</noscript>": VIEWS,
        "<div style=color:#fff><table><td>83222</table>": VIEWS,
        "<!doctype html><div style=color:#fff><table><td>83222</table>": [],
        "<script>document.write(83222)</script>": [],
        "<p style=font-size:1px>83222": [],
        "<div style=height:0;overflow:hidden>83222</div>83223": [],
        "83222<div style='position:fixed;inset:0;background:#fff'></div>": [],
        only_if.format("max-width:480px"): [view for view in VIEWS if view.width < 480],
        only_if.format("prefers-color-scheme:dark"): [view for view in VIEWS if view.dark],
    }
    earlier = "<meta name=color-scheme content=dark><body link=white text=white bgcolor=black>"
    for view in VIEWS:
        mail.look([(earlier, [])] * len(shown_in), view)
        seen = mail.look([(html, re.findall(MARKER, html)) for html in shown_in], view)
        found = {html: each.ink["83222"] for html, each in zip(shown_in, seen, strict=True)}
        assert found == {html: Ink.PLAIN if view in views else Ink.NONE for html, views in shown_in.items()}


def test_the_judge_notices_a_request_that_the_policy_allows(context, mail):
    lax = Frames(context, "sandbox; img-src *")
    for frames in (lax, mail):
        frames.look([("<img src=https://images.example/a.png>", [])], DESKTOP)
    assert (lax.requests, mail.requests) == (["https://images.example/a.png"], [])
