"""What ties a provider's answer to one attempt at signing on.

The browser holds the attempt's secret, and the rest is worked out from it. So any sidecar can finish what another
began, and a stranger's attempt costs the store nothing.
"""

import hmac
import re
from typing import NamedTuple


class Challenge(NamedTuple):
    state: str
    nonce: str
    code_verifier: str


def challenge_of(attempt: str) -> Challenge:
    return Challenge(*(hmac.new(attempt.encode(), part.encode(), "sha256").hexdigest() for part in Challenge._fields))


def error_code(code: object) -> str:
    """Only a code is repeated. A provider's own words may quote a secret, and a link's may be anyone's."""
    return code if isinstance(code, str) and re.fullmatch(r"[a-z_]{1,40}", code) else "an unknown error"
