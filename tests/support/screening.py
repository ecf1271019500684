"""Screens an email with no sidecar, as one for acme.example that has sent nothing would."""

from sendlatch.v1.grant_pb2 import LEVEL_CHECK
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.screening.screen import screen

_LIMITS = Limits()


def screened(action):
    action.tenant, action.actor = "default", "agent"
    return screen(action, _LIMITS, ["acme.example"], lambda marks: [])


def alarms(flags):
    """The Check and Danger flags."""
    return [f"{flag.kind}: {flag.detail}" for flag in flags if flag.level >= LEVEL_CHECK]
