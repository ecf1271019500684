"""Every route of the page, with every kind of person."""

import re
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from starlette.routing import Route

from sendlatch import Attachment
from sendlatch.testing import LocalGate
from sendlatch_sidecar.frontends.web.entrance import Entrance
from sendlatch_sidecar.frontends.web.server import _routes
from tests.support import batch, email, people
from tests.support.campaigns import DANGER
from tests.support.sso import Visitor, hidden

CALLERS = [
    *("reviewer", "own reviewer", "other reviewer"),
    *("viewer", "own viewer", "other viewer", "far viewer"),
    "mixed",
]
# The emails are of `agent` in `default`; tests/support/people.py has the callers. "mixed" signs on as a viewer of that
# tenant, a reviewer of its other actors, and a reviewer of all of another tenant.
# D: it changes an email, or the suppression list. C: it shows one, with a control that would. R: it shows one. -: it
# answers, and tells nothing of them. X: forbidden. ?: as if they did not exist. After a route comes the form of its
# request, where it has several.
TABLE = {
    "GET /":                                "C C - | R R - - | R",
    "GET / searching":                      "C C - | R R - - | R",
    "GET / by short id":                    "C C - | R R - - | R",
    "GET / approved":                       "C C - | R R - - | R",
    "GET / failed":                         "C C - | R R - - | R",
    "GET /revision":                        "- - - | - - - - | -",
    "GET /me":                              "- - - | - - - - | -",
    "GET /export":                          "R X X | R X X X | R",
    "GET /find":                            "R R - | R R - - | R",
    "GET /stats":                           "R R - | R R - - | R",
    "GET /stats.csv":                       "R R - | R R - - | R",
    "GET /suppressions":                    "C C C | R - - X | C",
    "GET /suppressions of one":             "C C C | R R R X | C",
    "POST /suppressions":                   "D D D | X X X X | D",
    "POST /suppressions removing":          "D X X | X X X X | X",
    "GET /outcome":                         "- - - | - - - - | -",
    "POST /outcome":                        "C C - | R R - - | R",
    "GET /stop":                            "R R - | R R - - | R",
    "POST /stop":                           "D D ? | X X X X | X",
    "POST /stop an agent":                  "D D X | X X X X | X",
    "POST /stop a task":                    "D D - | X X X X | -",
    "GET /retry":                           "- - - | - - - - | -",
    "POST /retry":                          "D D - | X X X X | -",
    "GET /task":                            "C C - | R R - X | R",
    "POST /task":                           "D D - | X X X X | X",
    "POST /task rejecting":                 "D D - | X X X X | X",
    "GET /task/live":                       "C C - | - - - - | -",
    "GET /task/reject":                     "C C - | X X X X | X",
    "POST /task/changes":                   "R R - | R R - - | R",
    "GET /grants/{id}":                     "C C ? | R R ? ? | R",
    "GET /grants/{id} approved":            "C C ? | R R ? ? | R",
    "GET /grants/{id} uncertain":           "C C ? | R R ? ? | R",
    "GET /grants/{id} failed":              "C C ? | R R ? ? | R",
    "POST /grants/{id}":                    "D D ? | X X X X | X",
    "POST /grants/{id} rejecting":          "D D ? | X X X X | X",
    "POST /grants/{id} asking for changes": "D D ? | X X X X | X",
    "POST /grants/{id} revoking":           "D D ? | X X X X | X",
    "POST /grants/{id} uncertain":          "D D ? | X X X X | X",
    "GET /grants/{id}/edit":                "C C ? | X X ? ? | X",
    "POST /grants/{id}/edit":               "D D ? | X X ? ? | X",
    "GET /grants/{id}/edit/preview":        "R R ? | X X ? ? | X",
    "POST /grants/{id}/edit/preview":       "R R ? | X X ? ? | X",
    "GET /grants/{id}/context/{position}":  "R R ? | R R ? ? | R",
    "GET /grants/{id}/eml":                 "R R ? | R R ? ? | R",
    "GET /grants/{id}/live":                "C C ? | R R ? ? | R",
    "GET /grants/{id}/confirm":             "C C ? | X X ? ? | X",
    "GET /grants/{id}/preview":             "R R ? | R R ? ? | R",
    "GET /grants/{id}/receipt":             "R R ? | R R ? ? | R",
    "GET /grants/{id}/files/{part}":        "R R ? | R R ? ? | R",
}  # fmt: skip
#: They take no session, and know of no email. The tests of signing in cover them.
PUBLIC = {
    *(f"{method} {path}" for method in ("GET", "POST") for path in ("/login", "/login/{code}", "/login/sso/callback")),
    *("GET /login/sso", "POST /logout", "GET /static"),
}
ACCESS = (
    '{ claim = "groups", value = "staff", role = "viewer" }',
    '{ claim = "groups", value = "leads", role = "reviewer", actors = ["sec*"] }',
    '{ claim = "groups", value = "leads", role = "reviewer", tenants = ["far"] }',
)
_CONTROL = re.compile(
    r'<(?:button|input)[^>]*\sname="(?:decision|shown|scope|grant|failed|draft|remove|note)"|href="[^"]*/edit\b'
)


def test_the_table_has_every_route():
    served = {
        f"{method} {route.path}"
        for route in _routes(Entrance(None)).routes
        for method in (route.methods - {"HEAD"} if isinstance(route, Route) else ["GET"])
    }
    assert {" ".join(row.split()[:2]) for row in TABLE} | PUBLIC == served


@pytest.fixture(scope="module")
def gate(module_provider):
    undo = '[[rules]]\nname = "undo"\nwhen = "true"\neffect = "review"\nundo = "10m"\n'
    with LocalGate(
        web=True,
        policy=undo.replace("true", "subject.endsWith('!')"),
        config=people.entries() + module_provider.table(*ACCESS),
    ) as running:
        yield running


@pytest.fixture(scope="module")
def visitors(gate):
    with ExitStack() as stack:
        found = {caller: stack.enter_context(Visitor(gate.url)) for caller in [*CALLERS, "nobody"]}
        found["mixed"].sign_on()
        for caller in CALLERS[:-1]:
            found[caller].post("/login", data={"token": (gate.tokens | people.TOKENS)[caller]})
        for visitor in found.values():
            visitor.csrf = hidden(visitor.get("/me")).get("csrf", "")
        yield found


def prepared(gate, row):
    """Two emails of one campaign in the state that the request needs, and a request that would succeed."""
    gate.reviewer.revoke_all(tenant="default")
    method, path, *words = row.split()
    form, secret, task = " ".join(words), f"s{uuid.uuid4().hex}", f"t{uuid.uuid4().hex}"
    undoable = form in ("approved", "revoking") or path in ("/outcome", "/stop")
    fields = {"subject": f"{secret}{'!' if undoable else ''}", "text": secret, "html": f"<p>{secret}</p>", "task": task}
    fields |= {"attachments": Attachment(filename="a.txt", content=secret.encode(), content_type="text/plain")}
    fields |= DANGER if path.endswith("confirm") else {}
    grants = [gate.agent.request(email(to=f"{secret}{n}@acme.example", **fields), context=secret) for n in range(2)]
    one, ids = grants[0], " ".join(grant.id for grant in grants)
    ending = "refused" if form == "failed" or path == "/retry" else "uncertain" if form == "uncertain" else None
    if undoable or ending:
        batch(gate.reviewer, "approve", [{"shown": {"grant_id": g.id, "fingerprint": g.fingerprint}} for g in grants])
    if ending:
        gate.adapter.report(gate.adapter.consume(one.id, one.fingerprint), ending)
    shown, campaign = {"shown": f"{one.id}:{one.fingerprint}:0:"}, {"tenant": "default", "task": task}
    listed, tenant = f"gone{secret}@example.org", {"tenant": "default"}
    if path == "/suppressions":
        gate.reviewer.suppress(listed)
    query, data = {
        "GET /suppressions": (tenant, {}),
        "GET /suppressions of one": (tenant | {"address": listed}, {}),
        "POST /suppressions": ({}, tenant | {"address": f"new{listed}"}),
        "POST /suppressions removing": ({}, tenant | {"remove": listed}),
        "GET / searching": ({"q": secret}, {}),
        "GET / by short id": ({"q": one.id[-8:]}, {}),
        "GET / approved": ({"view": "approved"}, {}),
        "GET / failed": ({"view": "failed"}, {}),
        "GET /export": ({"tenant": "default"}, {}),
        "POST /outcome": ({}, {"ids": ids}),
        "GET /stop": ({"stopped": 1, "late": 2, "ids": ids}, {}),
        "POST /stop": ({}, {"grant": ids.split()}),
        "POST /stop an agent": ({}, {"scope": "tenant=default&field=actor&name=agent"}),
        "POST /stop a task": ({}, {"scope": f"tenant=default&field=task&name={task}"}),
        "POST /retry": ({}, {"failed": f"{one.id}:1"}),
        "GET /task": (campaign | {"like": one.id}, {}),
        "POST /task": (campaign, shown | {"decision": "approve"}),
        "POST /task rejecting": (campaign, shown | {"decision": "reject"}),
        "GET /task/live": ({"drafts": ids}, {}),
        "GET /task/reject": (campaign | {"draft": one.id}, {}),
        "POST /task/changes": ({}, {"known": f"{one.id}:9"}),
        "POST /grants/{id}": ({}, shown | {"decision": "approve"}),
        "POST /grants/{id} rejecting": ({}, shown | {"decision": "reject"}),
        "POST /grants/{id} asking for changes": ({}, {"decision": "changes", "feedback": "Shorter."}),
        "POST /grants/{id} revoking": ({}, {"decision": "revoke"}),
        "POST /grants/{id} uncertain": ({}, {"decision": "arrived", "claim": 1}),
        "POST /grants/{id}/edit": ({}, shown | {"subject": "Another"}),
    }.get(row, ({}, {}))
    url = path.format(id=one.id, position=0, part=0)
    # What only these emails could have put in an answer. A search's own words come back with any.
    signs = [f"{secret}0", task] if form == "searching" else [secret, one.fingerprint, "1 email not", "2 emails not"]
    signs += {"/": [task], "/grants/{id}/receipt": ["eyJ"], "/grants/{id}/live": ["requested it"]}.get(path, [])
    signs += {"/stats": ["By agent"], "/stats.csv": [",agent,"]}.get(path, [])
    if path == "/suppressions" and method == "POST":
        signs = []  # A refusal comes with the page, as far as that person may have it.
    return SimpleNamespace(grants=grants, method=method, url=url, query=query, data=data, signs=signs)


def result(gate, visitor, asked):
    def stored():
        return [gate.reviewer.get(grant.id).message for grant in asked.grants], [*gate.reviewer.suppressions()]

    before, data = stored(), asked.data | {"csrf": visitor.csrf} if asked.method == "POST" else None
    answer = visitor.request(asked.method, asked.url, params=asked.query, data=data, follow_redirects=False)
    tells, offers = any(sign in answer.text for sign in asked.signs), asked.signs and _CONTROL.search(answer.text)
    if stored() != before:
        return "D"
    if answer.status_code == 401 or answer.headers.get("location", "").startswith("/login"):
        return "sign in"
    if answer.status_code >= 400:
        return "too much" if tells or offers else {403: "X", 404: "?"}.get(answer.status_code, answer.status_code)
    return "C" if offers else "R" if tells else "-"


@pytest.mark.slow
@pytest.mark.parametrize("row", TABLE)
def test_each_person_gets_what_their_role_and_reach_allow(gate, visitors, row):
    expected = dict(zip(CALLERS, TABLE[row].replace("|", "").split(), strict=True)) | {"nobody": "sign in"}
    asked, got = None, {}
    for caller in sorted(expected, key=lambda caller: expected[caller] == "D"):
        asked = asked or prepared(gate, row)
        got[caller] = result(gate, visitors[caller], asked)
        asked = None if got[caller] == "D" else asked
    assert got == expected
