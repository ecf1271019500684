"""What Gmail and Microsoft Graph share: OAuth, and a whole message with no envelope."""

from sendlatch._wire.connection import FilePath
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.api import ApiTransport
from sendlatch.adapter.mime import bcc_header, render
from sendlatch.adapter.oauth import Tokens, UnknownUser
from sendlatch.errors import Invalid, MailUnavailable


class MailboxApiTransport(ApiTransport):
    def __init__(self, base_url: str, tokens: Tokens, username: str, ca_file: FilePath | None) -> None:
        """Without a `username`, each email goes from the mailbox of its own sender."""
        super().__init__(base_url, ca_file)
        self._tokens, self._username = tokens, username

    def open(self) -> None:
        if self._username or not self._tokens.acts_as_user:
            self._tokens.get(self._username)

    def check_envelope(self, sender: str, recipient: str) -> None:
        """The scope that sends allows no other call, so a token and a connection are all that can be tried."""
        self._tokens.get(self._username or sender)
        self._get("/", {})

    def _token(self, sender: str) -> str:
        try:
            return self._tokens.get(self._username or sender)
        except UnknownUser as error:
            raise (MailUnavailable if self._username else Invalid)(str(error)) from None

    def _forget(self, token: str) -> bool:
        self._tokens.forget(token)
        return True

    @staticmethod
    def _message(email: DispatchableAction) -> bytes:
        """The provider takes the recipients from the headers, and removes Bcc before it delivers."""
        action = email.action
        return bcc_header(action) + render(action, email.message_id, email.date, email.marker).mime
