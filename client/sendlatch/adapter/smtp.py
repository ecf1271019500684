"""SMTP, step by step, because only the step that failed tells whether the email may have gone."""

import re
import smtplib
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from sendlatch._wire.connection import FilePath, is_loopback
from sendlatch._wire.dispatchable import DispatchableAction, hand_over
from sendlatch.adapter.mime import render
from sendlatch.adapter.smtp_login import Login
from sendlatch.adapter.smtp_replies import Reply, recipients_refused, refusal
from sendlatch.adapter.transport import HELD_BACK, Result, Transport
from sendlatch.errors import Invalid, MailUnavailable
from sendlatch.grant import Outcome

# For one reply, or for one piece of the data, so that a slow link may take as long as it keeps moving.
_STEP_TIMEOUT = 60.0
_PIECE_BYTES = 32 * 1024
# RFC 5321 gives a server ten minutes to answer the end of the data. Giving up sooner leaves the outcome unknown.
_FINAL_REPLY_TIMEOUT = 600.0
# With more commands unanswered than the buffers hold, each side would wait for the other to read.
_MAX_PIPELINED = 100
# A connection that was used this recently is taken to be there. If it is not, `deliver` connects again.
_JUST_USED = 0.1
_NEW_SECONDS = 0.5
_FULL_NAME = re.compile(r"(?:[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?\.)+[A-Za-z]{2,}")


class _SpentConnection(Exception):
    """The server has ended a connection that was kept open, or takes no more email on it."""


class LoginRefused(MailUnavailable):
    pass


class SmtpTransport(Transport):
    """Needs TLS with a verified certificate, except to loopback without a `ca_file`."""

    concurrent = recallable = takes_envelope = True

    def __init__(
        self,
        host: str,
        port: int,
        *,
        implicit_tls: bool = False,
        username: str = "",
        password: str = "",
        ca_file: FilePath | None = None,
        ehlo_name: str = "",
        access_token: Callable[[], str] | None = None,
        token_refused: Callable[[str], None] | None = None,
    ) -> None:
        """With `access_token`, which may raise `MailUnavailable`, it logs in by XOAUTH2.

        `token_refused` is told of a token that the server refused, and then another is tried.
        """
        self._host, self._port = host, port
        self._implicit_tls, self._ca_file, self._ehlo_name = implicit_tls, ca_file, ehlo_name
        self._log_in = Login(username, password, access_token, token_refused)
        self._smtp: smtplib.SMTP | None = None
        self._used_at, self._carried = 0.0, False
        self._size = ""

    @property
    def max_bytes(self) -> int | None:
        return int(self._size) if re.fullmatch(r"[1-9][0-9]{0,17}", self._size) else None

    def open(self) -> None:
        if self._smtp and (time.monotonic() - self._used_at < _JUST_USED or _is_silent(self._smtp)):
            return
        self._drop()
        try:
            self._connect()
        except MailUnavailable:
            self._drop()
            raise
        except (OSError, UnicodeError) as error:  # smtplib's and ssl's errors are OSErrors too.
            self._drop()
            cause = str(error)
            if isinstance(error, smtplib.SMTPResponseException):
                cause = Reply(error.smtp_code, error.smtp_error).explained()
            if isinstance(error, smtplib.SMTPAuthenticationError):
                raise LoginRefused(str(self._unavailable("log in to", cause))) from None
            raise self._unavailable("use", cause) from None
        self._used_at, self._carried = time.monotonic(), False

    def _unavailable(self, step: str, cause: object) -> MailUnavailable:
        return MailUnavailable(f"Cannot {step} the mail server {self._host}:{self._port}: {cause}")

    def _connect(self) -> None:
        smtp: smtplib.SMTP
        # Given no name, smtplib would ask DNS for one, which can take seconds.
        if self._implicit_tls:
            self._smtp = smtp = smtplib.SMTP_SSL(self._host, self._port, "", timeout=_STEP_TIMEOUT, context=self._tls())
        else:
            self._smtp = smtp = smtplib.SMTP(self._host, self._port, "", timeout=_STEP_TIMEOUT)
        assert smtp.sock
        smtp.local_hostname = self._ehlo_name or _own_name(smtp.sock)
        # The final dot may go in a write of its own, which Nagle's algorithm would hold for 40 ms.
        smtp.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(AttributeError, OSError):  # Not every system has it.
            # Or the kernel would take megabytes at once, which hides the progress and puts the dot out of reach early.
            smtp.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 4 * _PIECE_BYTES)
        _greet(smtp)
        if not self._implicit_tls and (self._ca_file or not is_loopback(self._host)):
            smtp.starttls(context=self._tls())
            _greet(smtp)
        self._log_in(smtp)
        self._size = smtp.esmtp_features.get("size", "")

    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._ca_file)

    def check_envelope(self, sender: str, recipient: str) -> None:
        self.open()
        utf8 = "" if (sender + recipient).isascii() else " SMTPUTF8"
        try:
            refused = self._send_envelope(sender, [recipient], utf8, then_data=False)
        except OSError as error:
            raise self._unavailable("use", error) from None
        finally:
            self.close()
        if refused:
            raise self._unavailable("send through", refused.detail.removeprefix("Sent to nobody. "))

    def deliver(self, email: DispatchableAction) -> Result:
        try:
            message = render(email.action, email.message_id, email.date, email.marker)
        except Invalid as error:
            return Result(Outcome.REFUSED, str(error), about_email=True)
        sender, recipients, mime = message.sender, list(message.recipients), message.mime
        needs = {"SMTPUTF8": message.smtputf8, "8BITMIME": message.eight_bit}
        del message  # It holds a second copy of the data.
        try:
            try:
                refused = self._begin(sender, recipients, len(mime), needs, kept=self._is_kept())
            except _SpentConnection:
                self._drop()
                refused = self._begin(sender, recipients, len(mime), needs, kept=False)
            if refused:
                # Servers count a connection's refusals against it, so the next email gets a new one.
                self.close()
                return refused
            rest = self._send_body(mime, email)
        except MailUnavailable as error:
            return Result(Outcome.PAUSED, str(error))
        except OSError as error:
            self._drop()
            return Result(Outcome.NOT_SENT, f"The connection failed before the end of the data: {error}")
        del mime
        if not hand_over(email):
            self._drop()  # Without the final dot, the server discards what it has.
            return HELD_BACK
        return self._end(rest)

    def _is_kept(self) -> bool:
        """Whether the connection has carried an email or lain idle, so that a new one might fare otherwise."""
        return self._smtp is not None and (self._carried or time.monotonic() - self._used_at > _NEW_SECONDS)

    def _begin(
        self, sender: str, recipients: list[str], size: int, needs: dict[str, bool], kept: bool
    ) -> Result | None:
        """Returns the refusal, or None when the server is ready for the data."""
        if not self._smtp:
            self.open()
        assert self._smtp
        options = f" SIZE={size}" if self._smtp.has_extn("size") else ""
        for extension, option in (("SMTPUTF8", " SMTPUTF8"), ("8BITMIME", " BODY=8BITMIME")):
            if needs[extension] and not self._smtp.has_extn(extension):
                detail = f"This email needs {extension}, which the mail server lacks."
                return Result(Outcome.REFUSED, detail, about_email=True)
            if needs[extension]:
                options += option
        return self._send_envelope(sender, recipients, options, kept=kept)

    def _send_envelope(
        self, sender: str, recipients: Sequence[str], options: str, *, kept: bool = False, then_data: bool = True
    ) -> Result | None:
        """MAIL, RCPT and DATA. All or nothing: if one recipient is refused, nobody gets the email."""
        refused: list[tuple[str, Reply]] = []

        def commands() -> Iterator[str]:
            yield f"MAIL FROM:<{sender}>{options}"
            yield from (f"RCPT TO:<{recipient}>" for recipient in recipients)
            if then_data and not refused:
                yield "DATA"

        replies, accepted = self._replies(commands(), kept), 0
        if (reply := next(replies)).code != 250:
            self._drop()
            if kept:
                raise _SpentConnection
            return refusal("MAIL", reply, f"sender {sender}: ")
        try:
            for recipient, reply in zip(recipients, replies, strict=False):
                if reply.code in (250, 251):
                    accepted += 1
                else:
                    refused.append((recipient, reply))
        except (OSError, _SpentConnection):
            if not refused:  # A server may hang up over recipients that it has refused.
                raise
        if refused:
            self._drop()  # DATA may have gone with them, and after a 354 only hanging up sends nothing.
            return recipients_refused(refused, accepted)
        if then_data and (reply := next(replies)).code != 354:
            return refusal("DATA", reply)
        return None

    def _replies(self, commands: Iterator[str], kept: bool) -> Iterator[Reply]:
        """The reply to each command. They are sent only as needed, and several at once if that is offered."""
        smtp = self._smtp
        assert smtp
        together = _MAX_PIPELINED if smtp.has_extn("pipelining") else 1
        try:
            while group := list(islice(commands, together)):
                # Not smtplib's mail() and rcpt(), which would parse the addresses once more.
                smtp.send("".join(f"{command}\r\n" for command in group).encode())
                for _ in group:
                    if (reply := Reply(*smtp.getreply())).code == 421 and kept:
                        raise _SpentConnection
                    yield reply
        except OSError:
            if kept:
                raise _SpentConnection from None
            raise

    def _send_body(self, mime: bytes, email: DispatchableAction) -> bytes:
        """Returns what is left to go with the final dot: all of a small email, which saves a write."""
        assert self._smtp
        if len(mime) <= _PIECE_BYTES // 2:
            return mime.replace(b"\r\n.", b"\r\n..")
        start = 0
        while start < len(mime) and not email.lease_is_short:
            # Cut just before a line end, so that no dot is parted from the line end ahead of it.
            end = cut if (cut := mime.find(b"\r\n", start + _PIECE_BYTES)) > 0 else len(mime)
            self._smtp.send(mime[start:end].replace(b"\r\n.", b"\r\n.."))
            start = end
        if start < len(mime):
            raise TimeoutError("the claim ended first")
        return b""

    def _end(self, rest: bytes) -> Result:
        smtp = self._smtp
        assert smtp and smtp.sock
        try:
            smtp.send(rest + b".\r\n")
            smtp.sock.settimeout(_FINAL_REPLY_TIMEOUT)
            reply = Reply(*smtp.getreply())
            smtp.sock.settimeout(_STEP_TIMEOUT)
        except OSError as error:
            self._drop()
            return Result(Outcome.UNCERTAIN, f"No reply came to the end of the data: {error}")
        if 200 <= reply.code < 300:
            self._used_at, self._carried = time.monotonic(), True
            return Result(Outcome.ACCEPTED, str(reply))
        if 400 <= reply.code < 600:
            self.close()
            return refusal("DATA", reply)
        self._drop()
        return Result(Outcome.UNCERTAIN, f"The reply to the end of the data made no sense: {reply}")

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


def _greet(smtp: smtplib.SMTP) -> None:
    code, text = smtp.ehlo()
    if 400 <= code < 500:  # smtplib would try HELO, and report only that the server had hung up.
        raise smtplib.SMTPHeloError(code, text)
    if code != 250:
        with suppress(smtplib.SMTPServerDisconnected):
            code, text = smtp.helo()
        if code != 250:
            raise smtplib.SMTPHeloError(code, text)


def _own_name(connection: socket.socket) -> str:
    """Servers may refuse a short name, such as a container's. RFC 5321 then asks for the address."""
    if _FULL_NAME.fullmatch(name := socket.gethostname()):
        return name
    address = connection.getsockname()[0].partition("%")[0]
    return f"[IPv6:{address}]" if ":" in address else f"[{address}]"


def _is_silent(smtp: smtplib.SMTP) -> bool:
    """Between emails, a server sends something only to end the connection. Finding out costs no round trip."""
    assert smtp.sock
    smtp.sock.settimeout(0)
    try:
        smtp.sock.recv(1)
    except (BlockingIOError, ssl.SSLWantReadError):
        smtp.sock.settimeout(_STEP_TIMEOUT)
        return True
    except OSError:
        pass
    return False
