"""SMTP, step by step, because only the step that failed tells whether the email may have gone."""

import base64
import re
import smtplib
import socket
import ssl
from contextlib import suppress

from sendlatch._wire.connection import FilePath, is_loopback
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.mime import render
from sendlatch.adapter.transport import LEASE_TOO_SHORT, Result, Transport
from sendlatch.errors import Invalid, MailUnavailable
from sendlatch.grant import Outcome
from sendlatch.v1.gate_pb2 import Rendered

# Replies about the account or server, and not this email: closing, log-in trouble, a sending quota.
_ACCOUNT_CODES = {421, 432, 454, 530, 534, 535, 538}
_ACCOUNT_STATUS = re.compile(r"[45]\.(?:4\.5|7\.(?:8|9|14|57)|1\.(?:8|90))\b|5\.2\.0\b.*SubmissionQuota")
_STATUS = re.compile(rb"[45]\.\d{1,3}\.\d{1,3}")
# A run of this many bytes counts as a part of a secret.
_TELLING_BYTES = 4
_STEP_TIMEOUT = 60.0
# RFC 5321 gives a server ten minutes to answer the end of the data. Giving up sooner leaves the outcome unknown.
_FINAL_REPLY_TIMEOUT = 600.0


class SmtpTransport(Transport):
    """Needs TLS with a verified certificate, except to loopback without a `ca_file`."""

    def __init__(
        self,
        host: str,
        port: int,
        *,
        implicit_tls: bool = False,
        username: str = "",
        password: str = "",
        ca_file: FilePath | None = None,
    ) -> None:
        self._host, self._port = host, port
        self._implicit_tls = implicit_tls
        try:
            self._username, self._password = username.encode(), password.encode()
        except UnicodeError:  # Its text would quote the password.
            raise Invalid("The mail user name and password must be UTF-8.") from None
        self._ca_file = ca_file
        self._smtp: smtplib.SMTP | None = None

    def open(self) -> None:
        if self._smtp:
            with suppress(OSError):
                if self._smtp.rset()[0] == 250:
                    return
            self._drop()
        try:
            self._connect()
        except (OSError, UnicodeError) as error:  # smtplib's and ssl's errors are OSErrors too.
            self._drop()
            refused = isinstance(error, smtplib.SMTPResponseException)
            cause = _reply(error.smtp_code, error.smtp_error) if refused else error  # type: ignore[union-attr]
            step = "log in to" if isinstance(error, smtplib.SMTPAuthenticationError) else "use"
            raise MailUnavailable(f"Cannot {step} the mail server {self._host}:{self._port}: {cause}") from None

    def _connect(self) -> None:
        name = socket.gethostname()  # smtplib would ask DNS for one, which can take seconds.
        smtp: smtplib.SMTP
        if self._implicit_tls:
            self._smtp = smtp = smtplib.SMTP_SSL(
                self._host, self._port, name, timeout=_STEP_TIMEOUT, context=self._tls()
            )
        else:
            self._smtp = smtp = smtplib.SMTP(self._host, self._port, name, timeout=_STEP_TIMEOUT)
            if self._ca_file or not is_loopback(self._host):
                smtp.starttls(context=self._tls())
        assert smtp.sock
        # The final dot goes in a write of its own, which Nagle's algorithm would hold for 40 ms.
        smtp.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        smtp.ehlo_or_helo_if_needed()
        if self._username:
            try:
                self._log_in(smtp)
            except smtplib.SMTPResponseException as error:
                raise smtplib.SMTPAuthenticationError(error.smtp_code, self._unless_secret(error.smtp_error)) from None

    def _log_in(self, smtp: smtplib.SMTP) -> None:
        if self._plain_login().isascii():
            smtp.login(self._username.decode(), self._password.decode())
            return
        # smtplib sends only ASCII, where RFC 4616 has UTF-8.
        exchanges = {
            "PLAIN": [f"AUTH PLAIN {_base64(self._plain_login())}"],
            "LOGIN": ["AUTH LOGIN", _base64(self._username), _base64(self._password)],
        }
        offered = smtp.esmtp_features.get("auth", "").upper().split()
        refusal: OSError = smtplib.SMTPException("a login that is not ASCII needs AUTH PLAIN or LOGIN, which it lacks.")
        for lines in (lines for mechanism, lines in exchanges.items() if mechanism in offered):
            for line in lines:
                code, text = smtp.docmd(line)
                if code != 334:
                    break
            if code == 235:
                return
            refusal = smtplib.SMTPAuthenticationError(code, text)
        raise refusal

    def _plain_login(self) -> bytes:
        return b"\0" + self._username + b"\0" + self._password

    def _unless_secret(self, reply: bytes | str) -> bytes:
        """A server may repeat what it was sent. If any of the password is in its reply, only the status is kept."""
        text = reply.encode() if isinstance(reply, str) else reply
        for secret in (self._password, *map(base64.b64encode, (self._password, self._plain_login()))):
            if any(secret[at : at + _TELLING_BYTES] in text for at in range(max(len(secret) - _TELLING_BYTES, 0) + 1)):
                return status[0] if (status := _STATUS.match(text)) else b""
        return text

    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._ca_file)

    def deliver(self, email: DispatchableAction) -> Result:
        try:
            message = render(email.action, email.message_id, email.date)
            if not self._smtp:
                self.open()
        except Invalid as error:
            return Result(Outcome.REFUSED, str(error))
        except MailUnavailable as error:
            return Result(Outcome.PAUSED, str(error))
        smtp = self._smtp
        assert smtp and smtp.sock

        try:
            if refusal := self._send_envelope(smtp, message):
                with suppress(OSError):
                    smtp.rset()
                return refusal
            smtp.send(message.mime.replace(b"\r\n.", b"\r\n.."))
        except OSError as error:
            self._drop()
            return Result(Outcome.NOT_SENT, f"The connection failed before the end of the data: {error}")

        if email.lease_is_short:
            self._drop()  # Without the final dot, the server discards what it has.
            return LEASE_TOO_SHORT

        try:
            smtp.send(b".\r\n")
            smtp.sock.settimeout(_FINAL_REPLY_TIMEOUT)
            code, text = smtp.getreply()
            smtp.sock.settimeout(_STEP_TIMEOUT)
        except OSError as error:
            self._drop()
            return Result(Outcome.UNCERTAIN, f"No reply came to the end of the data: {error}")
        if 200 <= code < 300:
            return Result(Outcome.ACCEPTED, _reply(code, text))
        if 400 <= code < 600:
            return _refusal(code, text)
        self._drop()
        return Result(Outcome.UNCERTAIN, f"The reply to the end of the data made no sense: {_reply(code, text)}")

    @staticmethod
    def _send_envelope(smtp: smtplib.SMTP, message: Rendered) -> Result | None:
        """MAIL, RCPT and DATA. All or nothing: if one recipient is refused, nobody gets the email.

        Returns the refusal, or None when the server is ready for the data.
        """
        options = f" SIZE={len(message.mime)}" if smtp.has_extn("size") else ""
        for needed, extension, option in (
            (message.smtputf8, "SMTPUTF8", " SMTPUTF8"),
            (message.eight_bit, "8BITMIME", " BODY=8BITMIME"),
        ):
            if needed and not smtp.has_extn(extension):
                return Result(Outcome.REFUSED, f"This email needs {extension}, which the mail server lacks.")
            if needed:
                options += option
        smtp.command_encoding = "utf-8"

        # docmd, because smtplib's mail() and rcpt() would parse the addresses once more.
        code, text = smtp.docmd("MAIL", f"FROM:<{message.sender}>{options}")
        if code != 250:
            return _refusal(code, text, f"sender {message.sender}: ")
        refusals = []
        for recipient in message.recipients:
            code, text = smtp.docmd("RCPT", f"TO:<{recipient}>")
            if code not in (250, 251):
                refusals.append(_refusal(code, text, f"{recipient}: "))
                if refusals[-1].outcome is Outcome.PAUSED:
                    return refusals[-1]
        if refusals:
            final = any(refusal.outcome is Outcome.REFUSED for refusal in refusals)
            detail = "Sent to nobody. " + "; ".join(refusal.detail for refusal in refusals)
            return Result(Outcome.REFUSED if final else Outcome.NOT_SENT, detail)
        code, text = smtp.docmd("DATA")
        return None if code == 354 else _refusal(code, text)

    def close(self) -> None:
        if self._smtp and self._smtp.sock:
            with suppress(OSError):
                self._smtp.sock.settimeout(2)
                self._smtp.quit()
        self._drop()

    def _drop(self) -> None:
        if self._smtp:
            self._smtp.close()
        self._smtp = None


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _reply(code: int, text: bytes | str) -> str:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    return f"{code} {' '.join(words.split())}"


def _refusal(code: int, text: bytes, about: str = "") -> Result:
    if code in _ACCOUNT_CODES or _ACCOUNT_STATUS.match(text.decode(errors="replace")):
        outcome = Outcome.PAUSED
    else:
        outcome = Outcome.REFUSED if 500 <= code < 600 else Outcome.NOT_SENT
    return Result(outcome, about + _reply(code, text))
