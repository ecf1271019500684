"""When to try again what Slack has failed at, and when that is worth showing in health."""

import time
from collections import Counter
from collections.abc import Collection

from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.gate import Job
from sendlatch_sidecar.logs import log

_MAX_PAUSE = 60
_MAX_QUIET_FAILURES = 5
# In place of a grant's id.
_EVERY_MESSAGE = ""


class Backoff:
    """A message that fails again and again pauses alone, so that it holds up no other."""

    def __init__(self, job: Job, activity: str, **about: str) -> None:
        self._job, self._activity, self._about = job, activity, about
        self._failures = Counter[str]()
        self._until: dict[str, float] = {}
        self._lasting: set[str] = set()

    def until(self, grant_id: str = _EVERY_MESSAGE) -> float:
        """By the monotonic clock."""
        return self._until.get(grant_id, 0.0)

    def failed(self, failure: Failure, grant_ids: Collection[str] = ()) -> None:
        """`grant_ids` are those that the message was for."""
        paused = {*grant_ids} if failure.may_be_the_message or failure.in_doubt else set()
        # A message's first failure may be the start of an outage.
        if not (paused and paused <= self._failures.keys()):
            paused.add(_EVERY_MESSAGE)
        self._failures.update(paused)
        now = time.monotonic()
        self._until |= {key: now + min(2 ** min(self._failures[key] - 1, 16), _MAX_PAUSE) for key in paused}
        lasting = {key for key in paused if failure.lasting or self._failures[key] >= _MAX_QUIET_FAILURES}
        (log.error if lasting else log.warning)("slack failing", **self._about, problem=str(failure))
        if lasting:
            self._lasting |= lasting
            self._job.report(self._activity, failing=True)

    def clear(self, grant_id: str = _EVERY_MESSAGE) -> None:
        """It has worked, or is no longer needed."""
        if self._failures.pop(grant_id, 0):
            del self._until[grant_id]
            self._lasting.discard(grant_id)
            self._job.report(self._activity, failing=bool(self._lasting))
            if not self._failures:
                log.info("slack works again", **self._about)
