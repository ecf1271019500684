"""The flags of an email, as a sidecar would raise them."""

from sendlatch.grant import Level
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.screening.screen import screen
from tests.support import email


def screened(own=("acme.example",), marks=(), **fields):
    return screen(email(**{"actor": "agent"} | fields), Limits(), own, set(marks).intersection)


def raised(**fields):
    """The details of the Check and Danger flags, by kind."""
    return {flag.kind: flag.detail for flag in screened(**fields).flags if flag.level > Level.NOTE.value}
