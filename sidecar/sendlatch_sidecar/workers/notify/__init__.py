"""Posts a tenant's news to a webhook, or to Slack's incoming webhook."""

from sendlatch_sidecar.workers.notify.notifier import Notifier

__all__ = ["Notifier"]
