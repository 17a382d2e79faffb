"""Running work in a thread to keep the event loop free, unless the work is shorter than the trip there."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

# Work on audio has threads of its own: asyncio's are shared with whatever waits for a disk. It only computes, so more
# threads than cores would gain nothing. A first chunk has its own again, since every other stream has audio in hand.
_THREADS = min(os.cpu_count() or 1, 8)
FIRST_AUDIO = ThreadPoolExecutor(_THREADS, "first-audio")
LATER_AUDIO = ThreadPoolExecutor(_THREADS, "later-audio")


async def offload(
    function: Callable[[*Arguments], Result], *arguments: *Arguments, unless: bool, to: Executor | None = None
) -> Result:
    """Call the function in a thread, `unless` it is known to be brief: about a millisecond or less.

    `to` is the pool, by default asyncio's. A trip takes the GIL several times over, from an engine whose step waits.
    """
    if unless:
        return function(*arguments)
    return await asyncio.get_running_loop().run_in_executor(to, function, *arguments)
