"""What the gate answers, as SMTP replies."""

import textwrap

from sendlatch.errors import ErrorReason, SendlatchError
from sendlatch_sidecar.core.terms import OverQuota
from sendlatch_sidecar.gate import Accepted
from sendlatch_sidecar.review.presentation import state_in_words

STOPPING = "421 4.3.2 The sidecar is stopping. Try again shortly."
TOO_MANY = "421 4.7.0 Too many connections (limits.smtp_connections). Try again shortly."

_TRY_AGAIN = "451 4.3.0"
_CODES: dict[object, str] = {
    ErrorReason.INVALID: "550 5.6.0",
    ErrorReason.SCHEMA: "550 5.6.0",
    ErrorReason.UNAUTHENTICATED: "530 5.7.0",
    ErrorReason.FORBIDDEN: "550 5.7.1",
    ErrorReason.CONFLICT: "550 5.7.1",
    ErrorReason.NOT_CONFIGURED: "550 5.3.5",
    ErrorReason.LIMIT: "552 5.3.4",
}
# A reply's line may have 512 bytes.
_WIDTH = 490
_MAX_LINES = 8


def refusal(error: SendlatchError) -> str:
    """Whatever may pass with time is a 4xx, so that the program keeps the message."""
    return reply("452 4.3.1" if isinstance(error, OverQuota) else _CODES.get(error.reason, _TRY_AGAIN), str(error))


def login_refusal(error: SendlatchError) -> str:
    if error.reason is ErrorReason.UNAUTHENTICATED:
        return "535 5.7.8 The password must be an agent's token. Make one with `sendlatch token add`."
    return reply("535 5.7.8" if error.reason is ErrorReason.FORBIDDEN else "454 4.7.0", str(error))


def acceptance(accepted: Accepted) -> str:
    *earlier, grant = accepted.grants
    said = [f"{'Already queued' if accepted.duplicate else 'Queued'} as {grant.id}", state_in_words(grant)]
    said += [flag.detail for flag in grant.flags if flag.kind == "dropped_headers"]
    if accepted.left_out:
        said.append(f"A reviewer took out {', '.join(accepted.left_out)}, who will not get it.")
    if earlier:
        said.append(f"The other recipients are on {', '.join(one.id for one in earlier)}")
    return reply("250 2.0.0", " ".join(said))


def reply(codes: str, text: str) -> str:
    """The text may quote a reviewer or the message, so it is made printable ASCII."""
    plain = "".join(one if " " <= one <= "~" else ascii(one)[1:-1] for one in " ".join(text[:4000].split()))
    *lines, last = textwrap.wrap(plain, _WIDTH, break_on_hyphens=False, max_lines=_MAX_LINES) or [""]
    return "".join(f"{codes.replace(' ', '-')} {line}\r\n" for line in lines) + f"{codes} {last}"
