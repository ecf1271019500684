"""When to try again what Slack has failed at, and when that is worth showing in health."""

import time

from sendlatch_sidecar.frontends.slack.api import Failure
from sendlatch_sidecar.gate import Job
from sendlatch_sidecar.logs import log

_MAX_PAUSE = 60
_MAX_QUIET_FAILURES = 5


class Backoff:
    def __init__(self, job: Job, activity: str, **about: str) -> None:
        self._job, self._activity, self._about = job, activity, about
        self._failures = 0
        #: By the monotonic clock.
        self.until = 0.0

    def failed(self, failure: Failure) -> None:
        self._failures += 1
        self.until = time.monotonic() + min(2 ** min(self._failures - 1, 16), _MAX_PAUSE)
        lasting = failure.lasting or self._failures >= _MAX_QUIET_FAILURES
        (log.error if lasting else log.warning)("slack failing", **self._about, problem=str(failure))
        if lasting:
            self._job.report(self._activity, failing=True)

    def worked(self) -> None:
        if self._failures:
            log.info("slack works again", **self._about)
            self._failures, self.until = 0, 0.0
            self._job.report(self._activity, failing=False)
