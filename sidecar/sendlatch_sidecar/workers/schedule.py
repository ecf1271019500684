"""Repeats a background job, whatever becomes of each run."""

import asyncio
from collections.abc import Awaitable, Callable

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch_sidecar.logs import internal_error, log


async def every(seconds: float, job: Callable[[], Awaitable[object]], at_once: bool = True) -> None:
    await asyncio.sleep(0 if at_once else seconds)
    while True:
        try:
            await job()
        except Unavailable:
            pass  # Health has been told, and says so once.
        except SendlatchError as error:
            log.error("background work failed", problem=str(error))
        except Exception as error:
            internal_error(error)
        await asyncio.sleep(seconds)
