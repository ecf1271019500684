"""What follows DATA, read in chunks. aiosmtpd would make a call, and keep an object, for each line."""

import asyncio
from typing import Self

# Only this ends a message. A dot between bare line feeds is text, so no message can smuggle in a second.
_END = b"\r\n.\r\n"


class Data:
    """The chunks start with the line end of the DATA command, and finish with the dot's line."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.size = 0
        self.ended = False
        # An empty message's end begins with that line end, which has been read. A reader has no public way back.
        reader._buffer[:0] = b"\r\n"  # type: ignore[attr-defined]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self.ended:
            raise StopAsyncIteration
        try:
            chunk = await self._reader.readuntil(_END)
            self.ended = True
        except asyncio.LimitOverrunError as overrun:
            chunk = await self._reader.readexactly(overrun.consumed)
        self.size += len(chunk)
        return chunk


def unframe(data: bytes) -> bytes:
    """Dots are unstuffed after a bare line feed too, since that is where smtplib stuffs them."""
    message = data.replace(b"\n..", b"\n.")
    # After a message that ends in a bare line feed, the CRLF before the dot is no part of it.
    is_added = message.endswith(b"\n" + _END) and not message.endswith(b"\r\n" + _END)
    return message[2 : -len(_END) if is_added else -3]
