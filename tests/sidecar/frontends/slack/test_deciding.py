"""A real sidecar with the real slack_sdk, against the stand-in."""

import pytest

from sendlatch.testing import LocalGate
from tests.support import cli, email, events, eventually, state
from tests.support.slack import TEAM, Message, Slack, person

pytestmark = pytest.mark.slow

POLICY = """
[[rules]]
name = "two"
when = 'subject.startsWith("Two")'
effect = "review"
quorum = 2
"""


@pytest.fixture(scope="module")
def slack():
    with Slack() as running:
        yield running


@pytest.fixture(scope="module")
def gate(slack, module_smtp, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slack")
    people = [person("ana"), person("ben"), person("dan"), person("eve"), person("vic", "viewer")]
    people += [person("sal", more='actors = ["sales-*"]'), person("oli", more='tenants = ["other"]')]
    channels = [slack.config(folder), slack.config(folder, "other", "C0SALES", actors=["sales-*"])]
    with LocalGate(config="".join([*people, *channels]), policy=POLICY, mail=module_smtp.url, web=True) as running:
        yield running


def posted(gate, slack, send=False, **fields):
    grant = gate.agent.request(email(**fields), send=send)
    return grant, slack.message(grant.id)


def test_only_a_reviewer_within_reach_decides_and_only_once_on_what_was_shown(gate, slack, smtp):
    grant, message = posted(gate, slack, send=True, bcc="boss@acme.example", text="The secret plan.")
    assert "Bcc: boss@acme.example" in message.words and "The secret plan." in message.words
    assert message.links == [grant.review_url] and [*message.buttons] == ["Approve", "Request changes", "Reject"]

    for label in message.buttons:
        assert f'has slack = "{TEAM}/USTRANGER"' in slack.refused(message, label, "USTRANGER")
    assert "not a reviewer" in slack.refused(message, "Approve", "UANA", team="T0ELSEWHERE")
    assert "viewer" in slack.refused(message, "Reject", "UVIC")
    assert "not among those that you review" in slack.refused(message, "Approve", "USAL")
    assert "not among those that you review" in slack.refused(message, "Reject", "UOLI")
    grant_id, fingerprint, digest = message.buttons["Approve"]["value"].split()
    assert "does not show" in slack.refused(message, "Reject", "UANA", value=f"{grant_id} {'0' * 64} {digest}")
    assert "has changed" in slack.refused(message, "Approve", "UANA", value=f"{grant_id} {fingerprint} other")
    assert "no longer known" in slack.refused(message, "Approve", "UANA", value="nonsense")
    assert state(gate, grant) == "PENDING" and not slack.views

    slack.press(message, "Approve", "UANA")
    assert not slack.updated(message, "Approved by ana. Sent.").buttons
    for label, user in (("Approve", "UANA"), ("Approve", "UBEN"), ("Reject", "UBEN"), ("Request changes", "UBEN")):
        assert "no longer waiting. Approved by ana. Sent." in slack.refused(message, label, user)
    assert [event["by"] for event in events(gate.reviewer, grant.id) if event["kind"] == "approved"] == ["ana"]
    assert len(smtp.received) == 1 and not slack.views


def test_a_press_and_a_token_are_one_persons_vote_and_the_channel_hears_that_one_more_is_needed(gate, slack):
    grant, message = posted(gate, slack, subject="Two must agree")
    slack.press(message, "Approve", "UBEN")
    assert "Approve" in slack.updated(message, "Approved by ben, and needs 1 more.").buttons
    assert "approved it already" in slack.refused(message, "Approve", "UBEN")
    assert gate.client(gate.add_token("ben")).approve(grant.id, grant.fingerprint).state.name == "PENDING"
    (notice,) = eventually(lambda: slack.having("1 email waiting for one more approval"))
    assert (notice["thread_ts"], notice["reply_broadcast"]) == (message["ts"], True)
    slack.press(message, "Approve", "UANA")
    slack.updated(message, "Approved by ben, ana.")


def test_taking_a_slack_user_out_of_the_file_works_at_once(gate, slack):
    grant, message = posted(gate, slack)
    gate.config.write_text(gate.config.read_text().replace(f'slack = "{TEAM}/UEVE"', ""))
    assert "not a reviewer" in slack.refused(message, "Approve", "UEVE")
    assert f"Slack user {TEAM}/UDAN" in cli("token", "remove", "dan", "--config", gate.config)
    assert "not a reviewer" in slack.refused(message, "Approve", "UDAN")
    slack.press(message, "Reject", "UANA")
    slack.updated(message, "ana rejected it")
    assert state(gate, grant) == "REJECTED"


def test_feedback_comes_from_a_form_that_stays_open_if_it_is_refused(gate, slack):
    grant, message = posted(gate, slack)
    slack.press(message, "Request changes", "UANA")
    form = eventually(lambda: slack.views).pop()
    assert "Say what should change" in slack.submit(form, "  ", "UANA")["errors"]["feedback"]
    assert "not a reviewer" in slack.submit(form, "Mine.", "USTRANGER")["errors"]["feedback"]
    assert slack.submit(form, "Offer 10%.\nAnd <!channel>.", "UANA") is None
    slack.updated(message, "ana asked for changes: Offer 10%.\nAnd <!channel>.")
    now = gate.agent.get(grant.id)
    assert (now.changes_requested, now.reason) == (True, "Offer 10%.\nAnd <!channel>.")
    assert "no longer waiting" in slack.submit(form, "Something else.", "UBEN")["errors"]["feedback"]


def test_an_email_with_a_danger_flag_cannot_be_approved_even_by_a_press_that_was_never_offered(gate, slack):
    grant, message = posted(gate, slack, html='<a href="https://evil.example">https://bank.example</a>')
    assert "Approve" not in message.buttons and "only on the review page" in message.words
    message.buttons["Reject"]["action_id"] = "approve"
    assert "It has a Danger flag" in slack.refused(message, "Reject", "UANA")
    assert state(gate, grant) == "PENDING"


def test_a_message_follows_an_edit_made_elsewhere_to_its_end(gate, slack):
    grant, message = posted(gate, slack, task="edited")
    edit = gate.reviewer.approve(grant.id, grant.fingerprint, edited=email(task="edited", text="Better."))
    assert edit.review_url in slack.updated(message, "reviewer replaced it with an edit\nThe edit: Approved").links
    assert "no longer waiting" in slack.refused(message, "Approve", "UANA")
    gate.reviewer.revoke(edit.id)
    slack.updated(message, "The edit: Revoked.")


def test_trouble_after_approval_is_told_under_the_message_and_a_retry_is_not_a_second_message(gate, slack):
    grant, message = posted(gate, slack, subject="Two, and refused")
    for user in ("UANA", "UBEN"):
        slack.press(message, "Approve", user)
    eventually(lambda: state(gate, grant) == "APPROVED")
    gate.adapter.report(gate.adapter.consume(grant.id, grant.fingerprint), "refused", "550 No.")
    slack.updated(message, "Not delivered. 550 No.")
    assert eventually(lambda: slack.having("1 email failed"))[0]["thread_ts"] == message["ts"]
    gate.reviewer.resolve(grant.id, "retry", 1)
    assert "Approve" in slack.updated(message, "needs 1 more").buttons
    assert eventually(lambda: slack.having("1 email back for review"))[0]["thread_ts"] == message["ts"]
    assert slack.message(grant.id)["ts"] == message["ts"]


def test_erasing_a_person_takes_their_email_out_of_slack(gate, slack):
    grant, message = posted(gate, slack, to="zoe@x.example", text="Hello, Zoe.", task="ask zoe@x.example")
    cli("erase", "zoe@x.example", "--config", gate.config, "--yes")
    assert not slack.updated(message, "Its content has been removed.").buttons
    assert not slack.having("zoe@") and not slack.having("Zoe") and state(gate, grant) == "REVOKED"


def test_tenants_of_one_app_share_a_socket_and_a_channel_is_shown_only_its_actors(gate, slack):
    hidden, shown = (
        gate.client(gate.add_token(name, "agent", tenants=["other"])).request(email()) for name in ("hr", "sales-1")
    )
    message = slack.message(shown.id)
    assert message["channel"] == "C0SALES" and not slack.having(hidden.id)
    slack.press(message, "Approve", "UOLI")
    slack.updated(message, "Approved by oli.")
    assert len(slack.times_of("apps.connections.open")) == len(slack.sockets) == 1


def test_a_press_counts_only_in_a_channel_that_is_shown_that_email(gate, slack):
    grant, message = posted(gate, slack)
    for channel in ("C0SALES", "C0ELSEWHERE"):
        for label in message.buttons:
            assert "is not shown" in slack.refused(Message(message, channel=channel), label, "UANA")
    unshown = gate.client(gate.add_token("legal", "agent", tenants=["other"])).request(email())
    forged = {"value": f"{unshown.id} {unshown.fingerprint} digest"}
    assert "is not shown" in slack.refused(Message(message, channel="C0SALES"), "Reject", "UOLI", **forged)
    assert state(gate, grant) == "PENDING"


def test_a_campaign_that_trickles_in_is_one_message_with_a_link(gate, slack):
    def draft(name):
        text = f"Dear {name},\n\nYour plan renews next month, and nothing changes for you.\n\nThe team"
        return gate.agent.request(email(task="renewals", to=f"{name}@x.example", subject="Your renewal", text=text))

    before, grants = set(slack.messages), [draft("ann")]
    message = slack.message(grants[0].id)
    for name in ("bob", "cy", "di"):
        grants.append(draft(name))
        now = slack.updated(message, f"{len(grants)} waiting for review")
    assert not now.buttons and now.links == [f"{gate.url}/task?tenant=default&task=renewals&like={grants[0].id}"]
    odd = gate.agent.request(email(task="renewals", subject="Lunch", text="Who wants some?"))
    own = slack.message(odd.id)
    gate.reviewer.reject(grants[0].id)
    for grant in grants[1:]:
        gate.reviewer.approve(grant.id, grant.fingerprint)
    slack.updated(message, "3 approved, 1 rejected.")
    new = {ts for ts, one in slack.messages.items() if ts not in before and "thread_ts" not in one}
    assert new == {message["ts"], own["ts"]} and "Approve" in own.buttons
