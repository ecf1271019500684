"""Says an input to a real listener, on a real gate and store. No reply may be malformed, or tell of a bug."""

import asyncio
import atexit
import re
import tempfile
from contextlib import AsyncExitStack, suppress
from functools import cache
from pathlib import Path

from sendlatch_sidecar import logs
from tests.support.inprocess import listener
from tests.support.listener import ENVELOPE, auth_line, message

TOKENS = ["MAIL FROM:", "RCPT TO:", "DATA", "AUTH ", "LOGIN", "PLAIN", "SIZE=", "SMTPUTF8", "BODY=", "\r\n.\r\n", "<>"]
TOKENS += ["RSET", "STARTTLS", "HELP ", "VRFY ", "Message-ID: ", "X-Ticket-", "List-Id: ", "Bcc: ", "=?utf-8?q?"]

_CONFIG = '[tenants.default]\nallow_headers = ["X-Ticket-*"]\n[limits]\npending = 10_000_000\nrecipients = 4'
_REPLIES = re.compile(rb"(?:[2-5]\d\d[ -][ -~]{0,506}\r\n)*")
# Enough to end a message and then the session, wherever the input has left off.
_GOODBYE = b"\r\n.\r\n*\r\nQUIT\r\n.\r\nQUIT\r\n"


@cache
def _started():
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    logs.configure("error")
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    port, token = loop.run_until_complete(stack.enter_async_context(listener(folder, _CONFIG)))
    atexit.register(lambda: loop.run_until_complete(stack.aclose()))
    faults = []
    loop.set_exception_handler(lambda _, context: faults.append(context))
    return loop, port, token, faults


async def _converse(port, said):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(said)
    heard = b""
    with suppress(ConnectionResetError):  # The listener may close with some of it unread.
        while more := await asyncio.wait_for(reader.read(2**16), 50):
            heard += more
    writer.close()
    return heard


def smtp(data):
    """An input that starts with + has logged in."""
    loop, port, token, faults = _started()
    said = b"EHLO fuzz\r\n" + auth_line(token) + data[1:] if data.startswith(b"+") else data
    heard = loop.run_until_complete(_converse(port, said + _GOODBYE))
    assert not faults and b"internal error" not in heard and _REPLIES.fullmatch(heard), (faults, heard)


def seeds(messages):
    yield b"EHLO a\r\nAUTH LOGIN\r\nYQ==\r\nYg==\r\nAUTH PLAIN\r\nAGEAYg==\r\nSTARTTLS\r\nHELO b\r\nNOOP\r\nDATA"
    yield b'+HELP MAIL\r\nVRFY a\r\nMAIL FROM:<> SIZE=10 BODY=8BITMIME SMTPUTF8 AUTH=<>\r\nRCPT TO:"a b"@c\r\nRSET'
    split = message(
        "X-Ticket-Id: =?utf-8?q?=C3=A9?=",
        "Sender: c@acme.example",
        "List-Id: L <l.example>",
        message_id="<1@a>",
        subject="Hi",
    )
    yield b"+" + ENVELOPE + split + b".\r\n" + ENVELOPE.replace(b"DATA", b"RCPT TO:<b@acme.example>\r\nDATA") + split
    yield from (b"+" + ENVELOPE + one for one in messages)
