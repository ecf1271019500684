"""An SMTP server that offers PIPELINING, and can be far away, slow, or short of connections.

aiosmtpd answers one command at a time, so a delay there would hide what pipelining saves.
"""

import asyncio
import threading
import time
from contextlib import suppress

import uvloop

from sendlatch.testing import Received


class Session:
    def __init__(self):
        self.sender, self.recipients, self.accepted = "", [], 0


class DistantSmtp:
    """Each reply comes `delay` seconds after its command arrived, and that to the data `verdict` seconds later still.

    `script(step, argument, session)` is asked at "greeting", each command, "body" and "dot". It may be async, and
    gives None for the usual reply, another reply, or DROP. A 421 also ends the connection.
    """

    DROP = "drop"

    def __init__(self, delay=0.0, verdict=0.0):
        self._delay, self._verdict = delay, verdict
        self.sessions = {}
        self.reset()

    def reset(self):
        self.script, self.pipelining, self.bytes_per_second = lambda *_: None, True, None
        self.received, self.times, self.commands = [], [], []
        self.connections = self.peak = 0

    def __enter__(self):
        self._loop = uvloop.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=200))
        self.url = f"smtp://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._loop.call_soon_threadsafe(lambda: self._server.close() or self._loop.stop())
        self._thread.join()
        self._loop.close()

    def hang_up(self, last_words=""):
        async def each():
            tasks = [task for task, _ in self.sessions.values()]
            for task, writer in self.sessions.values():
                writer.write(last_words.encode())
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(each(), self._loop).result()

    async def _serve(self, reader, writer):
        session = Session()
        self.sessions[session] = asyncio.current_task(), writer
        self.connections += 1
        self.peak = max(self.peak, len(self.sessions))
        with suppress(OSError, EOFError, asyncio.CancelledError):
            await self._converse(reader, writer, session)
        del self.sessions[session]
        writer.close()

    async def _converse(self, reader, writer, session):
        async def answer(step, argument, usual, wait=0.0):
            arrived, reply = time.monotonic(), self.script(step, argument, session)
            reply = (await reply if asyncio.iscoroutine(reply) else reply) or usual
            if reply == self.DROP:
                raise EOFError
            # The replies to commands that came together are as late as each other, and no later.
            if (left := came + self._delay + wait - arrived) > 0:
                await asyncio.sleep(left)
            if reply:
                writer.write(reply.encode() + b"\r\n")
            if reply.startswith(("421", "221")):
                raise EOFError
            return reply.startswith(("2", "3"))

        came, unread = time.monotonic(), b""
        await answer("greeting", "", "220 distant.example")
        while True:
            while b"\r\n" not in unread:
                unread += await _some(reader)
                came = time.monotonic()
            line, _, unread = unread.partition(b"\r\n")
            self.commands.append(command := line.decode())
            step, address = command[:4].upper(), command.partition("<")[2].partition(">")[0]
            if step == "EHLO":
                offers = ["distant.example", *(["PIPELINING"] if self.pipelining else []), "AUTH XOAUTH2"]
                await answer(step, command[5:], "".join(f"250-{offer}\r\n" for offer in offers) + "250 8BITMIME")
            elif step == "MAIL":
                session.sender, session.recipients = address if await answer(step, address, "250 OK") else "", []
            elif step == "RCPT":
                if await answer(step, address, "250 OK" if session.sender else "503 5.5.1 Need MAIL"):
                    session.recipients.append(address)
            elif step != "DATA":
                await answer(step, command[5:], {"QUIT": "221 Bye", "AUTH": "235 OK"}.get(step, "250 OK"))
            elif await answer(step, "", "354 Go on" if session.recipients else "554 5.5.1 No valid recipients"):
                await answer("body", "", "")
                mail = Received(session.sender, session.recipients, await self._data(reader))
                came = time.monotonic()
                if await answer("dot", mail, f"250 2.0.0 Queued as {len(self.received)}", self._verdict):
                    session.accepted += 1
                    self.received.append(mail)
                    self.times.append(time.monotonic())

    async def _data(self, reader):
        data = bytearray()
        while not data.endswith(b"\r\n.\r\n"):
            data += (piece := await _some(reader))
            if self.bytes_per_second:
                await asyncio.sleep(len(piece) / self.bytes_per_second)
        return bytes(data[:-3]).replace(b"\r\n.", b"\r\n")


async def _some(reader):
    if not (data := await reader.read(2**16)):
        raise EOFError
    return data
