"""Tells people about grants that need them."""

from sendlatch_sidecar.workers.notify.notifier import Notifier

__all__ = ["Notifier"]
