"""The one API through which front ends reach grants. They import these names, and nothing else from here down."""

from sendlatch_sidecar.gate.api import Gate
from sendlatch_sidecar.gate.calls import UNREAD_BYTES, Operation, Stream
from sendlatch_sidecar.gate.campaigns import WantedCampaign
from sendlatch_sidecar.gate.deciding import MAX_REASON_CHARACTERS
from sendlatch_sidecar.gate.ids import time_of
from sendlatch_sidecar.gate.jobs import Job, Work
from sendlatch_sidecar.gate.mirror import Changes, Mirror, Shown, Waiting
from sendlatch_sidecar.gate.monitor import Events, Monitor
from sendlatch_sidecar.gate.news import MAX_FOCUSED_ACTORS, Item, Notice, Outcome, Subscription, Topic
from sendlatch_sidecar.gate.news.pauses import MAILBOX, PAUSED, PauseNotice
from sendlatch_sidecar.gate.pauses import Pause
from sendlatch_sidecar.gate.pressing import Press
from sendlatch_sidecar.gate.submitting import Accepted, Submission
from sendlatch_sidecar.identity.challenge import challenge_of, error_code
from sendlatch_sidecar.identity.credentials import (
    Credential,
    Focused,
    Identity,
    LoginLink,
    SignOnCode,
    SlackUser,
    Token,
)
from sendlatch_sidecar.identity.sessions import SESSION_LIFETIME, fits
from sendlatch_sidecar.identity.sign_on import ATTEMPT_LIFETIME, CALLBACK

__all__ = [
    "ATTEMPT_LIFETIME",
    "CALLBACK",
    "MAILBOX",
    "MAX_FOCUSED_ACTORS",
    "MAX_REASON_CHARACTERS",
    "PAUSED",
    "SESSION_LIFETIME",
    "UNREAD_BYTES",
    "Accepted",
    "Changes",
    "Credential",
    "Events",
    "Focused",
    "Gate",
    "Identity",
    "Item",
    "Job",
    "LoginLink",
    "Mirror",
    "Monitor",
    "Notice",
    "Operation",
    "Outcome",
    "Pause",
    "PauseNotice",
    "Press",
    "Shown",
    "SignOnCode",
    "SlackUser",
    "Stream",
    "Submission",
    "Subscription",
    "Token",
    "Topic",
    "Waiting",
    "WantedCampaign",
    "Work",
    "challenge_of",
    "error_code",
    "fits",
    "time_of",
]
