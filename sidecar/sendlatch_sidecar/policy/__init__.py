"""CEL rules that allow, deny or send an email to review."""

from sendlatch_sidecar.policy.rules import Policy

__all__ = ["Policy"]
