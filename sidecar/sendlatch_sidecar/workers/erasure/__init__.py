"""Erasing one person, for the operator's command."""

from sendlatch_sidecar.workers.erasure.eraser import Eraser, Outcome, dry_run

__all__ = ["Eraser", "Outcome", "dry_run"]
