"""What is news, what is due a reminder, and when a quorum needs one more. Every kind of notification starts here."""

from sendlatch_sidecar.gate.news.following import Deliver
from sendlatch_sidecar.gate.news.notices import Item, Notice, Outcome, Topic
from sendlatch_sidecar.gate.news.subscription import MAX_FOCUSED_ACTORS, News, Subscription

__all__ = ["MAX_FOCUSED_ACTORS", "Deliver", "Item", "News", "Notice", "Outcome", "Subscription", "Topic"]
