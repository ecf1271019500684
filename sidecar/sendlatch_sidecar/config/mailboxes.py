"""Which of a tenant's mailboxes sends an email."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from sendlatch.errors import Forbidden, quoted
from sendlatch_sidecar.config.mail import Mail


class Barred(Forbidden):
    """The sender has a mailbox, and the actor may not use it."""


class Mailboxes:
    """The sender alone says whose address it is, so an actor that is barred there never falls to a wider mailbox."""

    def __init__(self, mailboxes: Sequence[Mail]) -> None:
        sharing: dict[str, list[Mail]] = {}
        for mail in mailboxes:
            for pattern in mail.allowed_senders:
                sharing.setdefault(pattern, []).append(mail)
        # The sort is stable, so of two patterns that are as narrow the first in the file wins.
        self._patterns = sorted(sharing.items(), key=lambda item: _width(item[0]))
        #: The mailbox that sends for an address and actor. Raises Forbidden, or Barred. Each step of a grant asks.
        self.choose = lru_cache(256)(self._choose)

    def _choose(self, sender: str, actor: str) -> Mail:
        address = sender.lower()
        # Recipients take ceo+x@, or ceo@ in wide letters, for ceo@ itself.
        is_plain = address.isascii() and "+" not in address
        alike = "" if is_plain else re.sub(r"\+[^@]*@", "@", unicodedata.normalize("NFKC", address).lower())
        for pattern, mailboxes in self._patterns:
            matches = fnmatchcase(address, pattern)
            if matches or (alike and fnmatchcase(alike, pattern)):
                mail = next((mail for mail in mailboxes if mail.admits(actor)), None)
                if mail is None:
                    raise Barred(
                        f"sender: {actor} may not send as {quoted(sender)}. "
                        f"It is not among the actors of the mailbox {mailboxes[0].label}."
                    )
                if matches:
                    mail.check_keeps(sender)
                    return mail
        allowed = [pattern for pattern, mailboxes in self._patterns if any(mail.admits(actor) for mail in mailboxes)]
        others = f"only as {', '.join(allowed)}" if allowed else f"and no mailbox is for {actor}"
        raise Forbidden(f"sender: the mailer may not send as {quoted(sender)}, {others}.")

    def of(self, sender: str) -> list[Mail]:
        """Those that send for this address, for one actor or another."""
        return next((mailboxes for pattern, mailboxes in self._patterns if fnmatchcase(sender.lower(), pattern)), [])

    def sends(self, mail: Mail, sender: str, actor: str) -> bool:
        try:
            return self.choose(sender, actor) is mail
        except Forbidden:
            return False


def _width(pattern: str) -> tuple[int, int, int]:
    """Least for the pattern that fixes most of an address."""
    simple = re.sub(r"\[.+?\]", "?", pattern)
    stars, unknown = simple.count("*"), simple.count("?")
    return stars + unknown - len(simple), stars, -unknown
