"""A notice as a webhook's type and data. docs/notifications.md describes each field."""

from collections import Counter
from typing import Any

from sendlatch_sidecar.audit.chain import timestamp
from sendlatch_sidecar.gate.news import Item, Notice, Outcome, Subscription, Topic
from sendlatch_sidecar.gate.view import review_url

TYPES = {topic: f"grants.{topic}" for topic in Topic}
_MAX_LISTED = 10


def data_of(notice: Notice, subscription: Subscription, public_url: str) -> dict[str, Any]:
    if notice.topic is Topic.OUTCOMES:
        return {"tenant": subscription.tenant, "outcomes": [_outcome(one, public_url) for one in notice.outcomes]}
    counts = Counter(item.state for item in notice.items)
    urls = {state: subscription.link(state, notice.items) for state in counts}
    data: dict[str, Any] = {
        "tenant": subscription.tenant,
        "counts": counts,
        "grants": [_grant(item, notice.topic, public_url) for item in notice.items[:_MAX_LISTED]],
        "url": next(urls[state] for state in ("PENDING", "UNCERTAIN", "FAILED", "EXPIRED") if state in urls),
        "urls": urls,
    }
    if notice.topic is Topic.REMINDER:
        data["expiring"] = sum(item.expiring for item in notice.items)
        data["due"] = sum(item.due for item in notice.items)
    return data


def _grant(item: Item, topic: Topic, public_url: str) -> dict[str, Any]:
    about: dict[str, Any] = {"id": item.id, "state": item.state, "actor": item.actor, "task": item.task}
    about |= {"subject": item.subject, "url": review_url(public_url, item.id)}
    if item.expires_at and topic is not Topic.ATTENTION:
        about |= {"approved_by": item.approved_by, "needs": item.needs, "expire_time": timestamp(item.expires_at)}
    if item.send_at:
        about["send_at"] = timestamp(item.send_at)
    if topic is Topic.REMINDER:
        about |= {"expiring": item.expiring, "due": item.due}
    return about


def _outcome(outcome: Outcome, public_url: str) -> dict[str, Any]:
    return outcome._asdict() | {"url": review_url(public_url, outcome.grant)}
