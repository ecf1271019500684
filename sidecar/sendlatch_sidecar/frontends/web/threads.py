"""The page's own threads, so that a slow page holds up no other part of the sidecar."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_threads = ThreadPoolExecutor(4, "page")


async def in_thread(function: Callable[[*Arguments], T], *args: *Arguments) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, function, *args)
