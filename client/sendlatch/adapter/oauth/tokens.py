"""A mailbox's access token, which all of its connections share."""

import threading
import time
from typing import NamedTuple

from sendlatch._wire.connection import FilePath
from sendlatch._wire.dispatchable import Stopwatch
from sendlatch.adapter.oauth.flows import Flow, UnknownUser, flow_for
from sendlatch.adapter.oauth.settings import OAuth
from sendlatch.errors import MailUnavailable

# A token is replaced this long before it ends, or when a quarter of a short life is left.
_MAX_MARGIN = 300.0


class _Held(NamedTuple):
    token: str
    since: Stopwatch
    seconds: float

    @property
    def is_good(self) -> bool:
        return self.since.elapsed() < self.seconds


class Tokens:
    """Any thread may use it. Those that need a new token at the same time make one request between them."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        #: Whether each user has a token of their own.
        self.acts_as_user = flow.acts_as_user
        #: What to do if the provider refuses the tokens, as a sentence.
        self.remedy = flow.remedy
        self._held: dict[str, _Held] = {}
        self._failure: tuple[float, str] = (-1.0, "")
        self._lock = threading.Lock()

    def get(self, user: str) -> str:
        """Raises MailUnavailable, which says what to do and quotes no secret."""
        user, asked_at = user.lower() if self.acts_as_user else "", time.monotonic()
        if (held := self._held.get(user)) and held.is_good:
            return held.token
        with self._lock:
            if (held := self._held.get(user)) and held.is_good:
                return held.token
            if self._failure[0] > asked_at:
                raise MailUnavailable(self._failure[1])
            since = Stopwatch()
            try:
                token, life = self._flow.fetch(user)
            except UnknownUser:
                raise
            except MailUnavailable as error:
                self._failure = time.monotonic(), str(error)
                raise
            good = {name: held for name, held in self._held.items() if held.is_good}
            self._held = good | {user: _Held(token, since, life - min(_MAX_MARGIN, life / 4))}
            return token

    def forget(self, token: str) -> None:
        """For one that the provider has refused. If another connection has replaced it already, nothing changes."""
        with self._lock:
            self._held = {name: held for name, held in self._held.items() if held.token != token}


_shared: dict[tuple[OAuth, FilePath | None], Tokens] = {}


def tokens_for(oauth: OAuth, ca_file: FilePath | None) -> Tokens:
    """The same object for the same settings."""
    return _shared.setdefault((oauth, ca_file), Tokens(flow_for(oauth, ca_file)))
