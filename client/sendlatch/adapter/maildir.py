"""Delivers into a folder, for trying things out."""

import mailbox
import threading
from pathlib import Path

from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.mime import render
from sendlatch.adapter.transport import HELD_BACK, Result, Transport, hand_over
from sendlatch.errors import Invalid, MailUnavailable
from sendlatch.grant import Outcome

# The mailbox module names files by a counter that threads would race for.
_NAMING = threading.Lock()


class MaildirTransport(Transport):
    """Writes each email to a file in PATH/new, with its envelope in X-Envelope-To lines."""

    concurrent = recallable = takes_envelope = True

    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self) -> None:
        try:
            self._path.mkdir(0o700, parents=True, exist_ok=True)
            for folder in ("tmp", "new", "cur"):
                (self._path / folder).mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise MailUnavailable(f"Cannot use the maildir {self._path}: {error.strerror}.") from error

    def deliver(self, email: DispatchableAction) -> Result:
        try:
            message = render(email.action, email.message_id, email.date, email.marker)
            self.open()
            envelope = "".join(f"X-Envelope-To: {recipient}\r\n" for recipient in message.recipients)
            if not hand_over(email):
                return HELD_BACK
            with _NAMING:
                name = mailbox.Maildir(self._path, create=False).add(envelope.encode() + message.mime)
        except Invalid as error:
            return Result(Outcome.REFUSED, str(error), about_email=True)
        except (OSError, MailUnavailable) as error:
            return Result(Outcome.PAUSED, str(error))
        return Result(Outcome.ACCEPTED, f"Saved in the maildir as new/{name}")
