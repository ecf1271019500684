"""What is news, what is due a reminder, and when a quorum needs one more. Every kind of notification starts here."""

from sendlatch_sidecar.gate.news.following import Deliver
from sendlatch_sidecar.gate.news.notices import Item, Notice, Outcome, Topic
from sendlatch_sidecar.gate.news.subscription import News, Subscription

__all__ = ["Deliver", "Item", "News", "Notice", "Outcome", "Subscription", "Topic"]
