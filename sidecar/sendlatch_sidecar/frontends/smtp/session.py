"""One connection. aiosmtpd speaks the commands, and this turns them into calls of the gate."""

import asyncio
import re
import ssl
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, AnyStr, NamedTuple

from aiosmtpd.smtp import MISSING, SMTP, AuthResult, Envelope, LoginPassword, TLSSetupException

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.frontends.smtp import replies
from sendlatch_sidecar.frontends.smtp.connections import Connections
from sendlatch_sidecar.frontends.smtp.data import Data, unframe
from sendlatch_sidecar.gate import UNREAD_BYTES, Credential, Gate, Submission, Token
from sendlatch_sidecar.logs import failure_of

LOGIN_SECONDS = 30
IDLE_SECONDS = 300
DATA_SECONDS = 600
_CLOSING_SECONDS = 2
# An EHLO takes eight lines, and there are two of them with STARTTLS.
_MAX_LINES_BEFORE_LOGIN = 100
# So much of a refused message is read beyond the limit, since most programs listen only once they have sent it all.
_MAX_DISCARDED_BYTES = 64 * 2**20
_NULL_SENDER = "<>"
_TOO_LONG = "500 Command line too long"
_PATH = re.compile(r'\s*(?:<(?P<bracketed>(?:"[^"]*+"|[^>])*+)>|(?P<bare>[^\s<]\S*+))\s*(?P<parameters>.*)', re.DOTALL)


class Site(NamedTuple):
    """What a listener's connections share."""

    gate: Gate
    max_recipients: int
    tls: ssl.SSLContext | None
    needs_tls: bool
    connections: "Connections[Session]"


class _Envelope(Envelope):
    #: A RCPT was refused for its form. Most programs would send to the rest, and tell nobody.
    is_incomplete = False


class Session(SMTP):
    # The reader holds twice this, and then leaves the rest with the kernel.
    line_length_limit = UNREAD_BYTES
    command_size_limit = 2048
    # Some programs compare these with the usual words.
    AuthLoginUsernameChallenge, AuthLoginPasswordChallenge = "Username:", "Password:"

    def __init__(self, site: Site) -> None:
        super().__init__(
            _Hooks(site),
            data_size_limit=None,
            enable_SMTPUTF8=True,
            hostname="sendlatch",
            ident="ESMTP",
            tls_context=site.tls,
            require_starttls=site.needs_tls,
            auth_require_tls=site.needs_tls,
            authenticator=self._log_in,
            timeout=IDLE_SECONDS,
            loop=asyncio.get_running_loop(),
        )
        self._site = site
        self.command_size_limits = defaultdict(lambda: self.command_size_limit)  # Or all connections would share it.
        self._login_ends_at = self.loop.time() + LOGIN_SECONDS
        self._lines_before_login = 0
        self._socket: Any = None
        self._submitting = self._stopping = False
        self.closed: asyncio.Future[None] = self.loop.create_future()

    @property
    def credential(self) -> Credential | None:
        """STARTTLS begins a new session, and so forgets it."""
        return self.session.auth_data if self.session else None

    def _create_envelope(self) -> Envelope:
        return _Envelope()

    def _mark_incomplete(self) -> None:
        if isinstance(self.envelope, _Envelope) and self.envelope.mail_from:
            self.envelope.is_incomplete = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self._socket:  # It is called again once TLS has begun.
            self._site.connections.log_out(self)
            return
        self._socket = transport
        self._socket.set_write_buffer_limits(0)  # A peer that does not read gets no further answers.
        if leaving := self._site.connections.add(self):
            leaving.hang_up(replies.TOO_MANY)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._site.connections.remove(self)
        if not self.closed.done():
            self.closed.set_result(None)

    def stop(self) -> None:
        """A message that has begun may still get its answer."""
        self._stopping = True
        if not self._submitting:
            self.hang_up(replies.STOPPING)

    def hang_up(self, reply: str) -> None:
        self._site.connections.remove(self)
        if self._handler_coroutine:
            self._handler_coroutine.cancel()
        transport: Any = self.transport
        is_shaking_hands = self._tls_protocol and not (self.session and self.session.ssl)
        if not transport or is_shaking_hands or self._socket.get_write_buffer_size():
            self._socket.abort()
        elif not transport.is_closing():
            transport.write(reply.encode() + b"\r\n")
            transport.close()
        # Closing TLS waits for the peer.
        self.loop.call_later(_CLOSING_SECONDS, self._socket.abort)

    def _reset_timeout(self, duration: float | None = None) -> None:
        if not self.credential:
            duration = max(self._login_ends_at - self.loop.time(), 0.001)
        super()._reset_timeout(duration)

    def _timeout_cb(self) -> None:
        self.hang_up("421 4.4.2 This has taken too long. Connect again.")

    async def push(self, status: AnyStr) -> None:
        self._lines_before_login += not self.credential
        if self._lines_before_login > _MAX_LINES_BEFORE_LOGIN:
            self.hang_up("421 4.7.0 Too many commands without a login.")
        elif isinstance(status, str) and status.startswith("421"):
            self.hang_up(status)
        # Pipelined commands would otherwise keep the loop. It comes first, since TLS must follow its 220 at once.
        await asyncio.sleep(0)
        if isinstance(status, str) and status.startswith("500"):  # aiosmtpd quotes the command.
            if status == _TOO_LONG:  # Which command it was is not told.
                self._mark_incomplete()
            await super().push(replies.reply("500 5.5.2", status[4:100]))
        else:
            await super().push(status)

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, TLSSetupException | OSError):
            self._socket.abort()
            return ""
        return replies.refusal(failure_of(error))

    async def check_auth_needed(self, caller_method: str) -> bool:
        if not self.credential:
            await self.push("530 5.7.0 Log in first, with any user name, and the agent's token as the password.")
        return not self.credential

    async def smtp_STARTTLS(self, arg: str) -> None:
        if self._tls_protocol:
            await self.push("503 5.5.1 TLS has begun already.")
        else:
            await super().smtp_STARTTLS(arg)

    async def smtp_AUTH(self, arg: str | None) -> None:
        mechanism, space, rest = (arg or "").partition(" ")
        await super().smtp_AUTH(mechanism.upper() + space + rest)
        self._reset_timeout()

    async def challenge_auth(self, *args: Any, **options: Any) -> Any:
        try:
            return await super().challenge_auth(*args, **options)
        except ValueError:
            await self.push("500 The line is too long.")
            return MISSING

    def _log_in(self, _server: SMTP, _session: object, _envelope: object, _mechanism: str, given: Any) -> AuthResult:
        assert isinstance(given, LoginPassword)
        try:
            who, proof = self._site.gate.submitting.log_in(Token(given.password.decode(errors="replace").strip()))
        except SendlatchError as error:
            return AuthResult(success=False, handled=False, message=replies.login_refusal(error))
        if not self._site.connections.log_in(self, (who.name, who.tenants)):
            return AuthResult(success=False, handled=False, message=replies.TOO_MANY)
        return AuthResult(success=True, auth_data=proof)

    def _getaddr(self, arg: str) -> tuple[str | None, str | None]:
        """As it was written, for the gate to judge. aiosmtpd would decode an encoded word in it."""
        if not (path := _PATH.fullmatch(arg)):
            return None, None
        address = (path["bracketed"] or path["bare"] or _NULL_SENDER).encode(errors="surrogateescape")
        return address.decode(errors="backslashreplace"), path["parameters"]

    def _getparams(self, params: Sequence[str]) -> dict[str, str | bool] | None:
        if not all(one.isascii() and len(one) <= 600 for one in params):
            return None
        # A server that offers AUTH must take this parameter, and may ignore it.
        return super()._getparams([one for one in params if not one.startswith("AUTH=")])

    async def smtp_VRFY(self, arg: str) -> None:
        await self.push("252 2.5.0 Send the message, and the gate will say.")

    async def smtp_RCPT(self, arg: str | None) -> None:
        recipients = self.envelope.rcpt_tos if self.envelope else []
        count = len(recipients)
        await super().smtp_RCPT(arg)
        if len(recipients) == count:
            self._mark_incomplete()

    async def smtp_DATA(self, arg: str) -> None:
        credential, envelope = self.credential, self.envelope
        if arg or not (credential and envelope and envelope.rcpt_tos):
            await super().smtp_DATA(arg)  # It says which of them is wrong.
            return
        self.envelope = self._create_envelope()
        if isinstance(envelope, _Envelope) and envelope.is_incomplete:
            await self.push("550 5.5.1 A recipient was refused, so nobody gets the message.")
            return
        self._submitting = True
        try:
            await self.push(await self._submit(credential, envelope))
        finally:
            self._submitting = False
        self._reset_timeout()
        if self._stopping:
            self.stop()

    async def _submit(self, credential: Credential, envelope: Envelope) -> str:
        gate, mail_from = self._site.gate, (envelope.mail_from or "").removeprefix(_NULL_SENDER)
        gate.submitting.check(credential, recipients=len(envelope.rcpt_tos))
        await self.push("354 End the message with <CR><LF>.<CR><LF>")
        self._reset_timeout(DATA_SECONDS)
        data = Data(self._reader)
        try:
            return replies.acceptance(
                await gate.submit(credential, Submission(mail_from, envelope.rcpt_tos, data, unframe))
            )
        except SendlatchError as error:
            refusal = replies.refusal(error)
        # Outside the handler, so that what had arrived has been let go.
        async for _ in data:
            if data.size > gate.submitting.max_bytes + _MAX_DISCARDED_BYTES:
                self.hang_up(refusal)
                break
        return refusal


class _Hooks:
    """aiosmtpd calls these once a command's syntax and order have passed. An error becomes the reply."""

    def __init__(self, site: Site) -> None:
        self._site = site

    async def handle_EHLO(self, _: Session, session: Any, __: Envelope, name: str, lines: list[str]) -> list[str]:
        session.host_name = name
        return [lines[0], f"250-SIZE {self._site.gate.submitting.max_bytes}", "250-PIPELINING", *lines[1:]]

    async def handle_MAIL(self, server: Session, _: Any, __: Envelope, ___: str, options: list[str]) -> object:
        assert server.credential
        sizes = [one.removeprefix("SIZE=") for one in options if one.startswith("SIZE=")]
        self._site.gate.submitting.check(server.credential, size=int(sizes[-1]) if sizes else 0)
        return MISSING

    async def handle_RCPT(self, server: Session, _: Any, envelope: Envelope, address: str, __: list[str]) -> str:
        """An address is judged with its message. If it were refused here, most programs would send to the rest."""
        assert server.credential
        # One too many is kept, so that DATA is refused as well.
        if len(envelope.rcpt_tos) <= self._site.max_recipients:
            envelope.rcpt_tos.append(address)
        if len(envelope.rcpt_tos) > self._site.max_recipients:
            self._site.gate.submitting.check(server.credential, recipients=len(envelope.rcpt_tos))
        return "250 2.1.5 OK"
