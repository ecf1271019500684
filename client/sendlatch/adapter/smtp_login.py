"""Logging in to a mail server, with a password or an OAuth token."""

import base64
import re
import smtplib
from collections.abc import Callable, Iterable

from sendlatch.errors import Invalid

_STATUS = re.compile(rb"[45]\.\d{1,3}\.\d{1,3}")
# A run of this many bytes counts as a part of a secret. A token is so long that any reply has a few of its bytes.
_TELLING_PASSWORD_BYTES, _TELLING_TOKEN_BYTES = 4, 12


class Login:
    def __init__(
        self,
        username: str,
        password: str,
        access_token: Callable[[], str] | None,
        token_refused: Callable[[str], None] | None,
    ) -> None:
        try:
            self._username, self._password = username.encode(), password.encode()
        except UnicodeError:  # Its text would quote the password.
            raise Invalid("The mail user name and password must be UTF-8.") from None
        if access_token and not username:
            raise Invalid("OAuth for SMTP needs a user name: the address of the mailbox.")
        self._access_token, self._token_refused = access_token, token_refused

    def __call__(self, smtp: smtplib.SMTP) -> None:
        """Raises one of smtplib's errors, which repeats no part of a secret."""
        if self._access_token:
            self._with_token(smtp, self._access_token)
        elif self._username:
            plain = b"\0" + self._username + b"\0" + self._password
            try:
                self._with_password(smtp, plain)
            except smtplib.SMTPResponseException as error:
                secrets = (self._password, *map(base64.b64encode, (self._password, plain)))
                raise _refused(error.smtp_code, error.smtp_error, secrets, _TELLING_PASSWORD_BYTES) from None

    def _with_password(self, smtp: smtplib.SMTP, plain: bytes) -> None:
        if plain.isascii():
            smtp.login(self._username.decode(), self._password.decode())
            return
        # smtplib sends only ASCII, where RFC 4616 has UTF-8.
        exchanges = {
            "PLAIN": [f"AUTH PLAIN {_base64(plain)}"],
            "LOGIN": ["AUTH LOGIN", _base64(self._username), _base64(self._password)],
        }
        refusal: OSError = smtplib.SMTPException("a login that is not ASCII needs AUTH PLAIN or LOGIN, which it lacks.")
        for lines in (lines for mechanism, lines in exchanges.items() if mechanism in _offered(smtp)):
            code, text = _exchange(smtp, lines)
            if code == 235:
                return
            refusal = smtplib.SMTPAuthenticationError(code, text)
        raise refusal

    def _with_token(self, smtp: smtplib.SMTP, access_token: Callable[[], str]) -> None:
        if "XOAUTH2" not in _offered(smtp):
            raise smtplib.SMTPException("OAuth needs AUTH XOAUTH2, which it lacks.")
        for last_try in (False, True):
            token = access_token()
            response = _base64(b"user=%s\1auth=Bearer %s\1\1" % (self._username, token.encode()))
            # A refusal starts as a challenge, and an empty line brings its code.
            code, text = _exchange(smtp, [f"AUTH XOAUTH2 {response}", ""])
            if code == 235:
                return
            if last_try or code < 500 or not self._token_refused:
                raise _refused(code, text, (token.encode(), response.encode()), _TELLING_TOKEN_BYTES)
            self._token_refused(token)


def _offered(smtp: smtplib.SMTP) -> list[str]:
    return smtp.esmtp_features.get("auth", "").upper().split()


def _exchange(smtp: smtplib.SMTP, lines: list[str]) -> tuple[int, bytes]:
    """Sends each line for as long as the server asks for more."""
    for line in lines:
        code, text = smtp.docmd(line)
        if code != 334:
            break
    return code, text


def _refused(code: int, reply: bytes | str, secrets: Iterable[bytes], run: int) -> smtplib.SMTPAuthenticationError:
    """A server may repeat what it was sent. If any of a secret is in its reply, only the status is kept."""
    text = reply.encode() if isinstance(reply, str) else reply
    if any(secret[at : at + run] in text for secret in secrets for at in range(max(len(secret) - run, 0) + 1)):
        text = status[0] if (status := _STATUS.match(text)) else b""
    return smtplib.SMTPAuthenticationError(code, text)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
