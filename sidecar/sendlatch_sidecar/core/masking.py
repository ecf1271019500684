"""Takes people out of free text that outlives an email, such as a reviewer's reason or a mail server's reply."""

import re

from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.states import marker

_SPELT_AT = r" ?[\[(]at[\])] ?"
# A word as far as an address can reach: with a quoted part before the @, and a bracketed one after it. Each of those
# is bounded, so that the time is linear.
_WORD = re.compile(
    rf'(?i)(?:"(?:[^"\\]|\\.){{0,128}}+"(?=@)|(?<=@)\[[^\[\]\s]{{1,64}}+\]|{_SPELT_AT}'
    r'|[^\s<>"(),;:\[\]\u00ab\u00bb\u201c\u201d\u3001\u300c\u300d\uff08\uff09\uff0c\uff1a])++'
)
_AT = re.compile(rf"(?i)[@\uff20\ufe6b]|%40|{_SPELT_AT}")
_IN_A_DOMAIN = re.compile(r"[^\W\d_]|\[")
_AROUND = "'`*.!?\u2018\u2019\u3002"
# A shorter subject may be the writer's own words.
_MIN_QUOTED_SUBJECT = 8


def without_addresses(text: str, keep: str = "") -> str:
    """A handle such as @ana stays, and so does a version such as tool@1.2."""

    def masked(found: re.Match[str]) -> str:
        word = found[0].strip(_AROUND)
        at = _AT.search(word, 1)
        is_address = at and word != keep and _IN_A_DOMAIN.search(word, at.end())
        return found[0].replace(word, "[address]") if is_address else found[0]

    return _WORD.sub(masked, text) if _AT.search(text) else text


def without_email(text: str, subject: str, keep: str = "") -> str:
    """Without addresses, nor the subject, which servers quote when they refuse an email."""
    text = without_addresses(text, keep)
    return text.replace(without_addresses(subject), "[subject]") if len(subject) >= _MIN_QUOTED_SUBJECT else text


def lasting(text: str, record: Record | None) -> str:
    """The sidecar's own id for the email stays. One that a program chose could be an address."""
    if record is None:
        return without_addresses(text)
    return without_email(text, record.summary.subject, keep=marker(record).strip("<>"))
