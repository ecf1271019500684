"""The soak's campaign: emails that may be scheduled, capped or suppressed, of which the mailer sends half."""

import itertools
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from tests.faults.history import CAMPAIGN_LIFETIME, CAP, Call, address_of
from tests.support import email
from tests.support.policy import rule

POLICY = rule("cap", f'recipients.exists(r, r.domain == "campaign.example" && r.sent_day >= {CAP})', "deny")
SENDERS = 3
# In seconds. A sender waits out the short one, and the long one is still ahead on a loaded machine.
_SOON, _LATER = 0.3, 2
_BACKOFF = 0.01


class Campaign:
    """Its senders take their emails from one list, so those to the same person race for the cap."""

    def __init__(self, callers):
        self._callers, self._numbers = callers, itertools.count()

    def send_one(self, dice):
        number, make = next(self._numbers), self._callers.make
        task = f"p{number // (CAP + 2)}-{number}"
        agent, reviewer, adapter = (dice.choice(self._callers.clients)[role] for role in range(3))
        by_mailer = dice.random() < 0.5
        wait = dice.choice([0, 0, _SOON, _LATER])
        send_at = datetime.now(UTC) + timedelta(seconds=wait) if wait else None
        action = email(task=task, subject=task, to=address_of(task))
        grant = make(Call("request", "", task), lambda: agent.request(action, task, send=by_mailer, send_at=send_at))
        if not grant or grant.state.name != "PENDING":
            return
        ttl = timedelta(seconds=CAMPAIGN_LIFETIME)
        make(Call("approve", grant.id), lambda: reviewer.approve(grant.id, grant.fingerprint, ttl))
        if dice.random() < 0.2:
            make(Call("suppress", "", task), lambda: agent.suppress(address_of(task)))
        if by_mailer:
            return
        self._callers.contest(grant)

        def consume():
            return make(Call("consume", grant.id), lambda: adapter.consume(grant.id, grant.fingerprint))

        for pause in [0, _SOON] if wait == _SOON else [0]:
            time.sleep(pause)
            if (claim := consume()) and dice.random() < 0.5:
                # On a loaded machine, the racers' approvals are too short for these three to follow a claim.
                make(Call("revoke", grant.id), partial(agent.revoke, grant.id))
                make(Call("report", grant.id, "not_sent", claim), partial(adapter.report, claim, "not_sent"))
                time.sleep(_BACKOFF)
                consume()
