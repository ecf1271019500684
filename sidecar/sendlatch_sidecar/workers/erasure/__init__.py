"""Erasing one person, for the operator's command."""

from sendlatch_sidecar.workers.erasure.eraser import Eraser, Outcome, plan

__all__ = ["Eraser", "Outcome", "plan"]
