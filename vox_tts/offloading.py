"""Keeping the event loop free, without a trip to a thread for work that is shorter than the trip."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


async def offload(function: Callable[[*Arguments], Result], *arguments: *Arguments, unless: bool) -> Result:
    """Call it in a thread, `unless` it is known to be brief: up to about half a millisecond.

    A trip takes the GIL several times over, from an engine whose step is waiting for it.
    """
    if not unless:
        return await asyncio.to_thread(function, *arguments)
    await asyncio.sleep(0)  # so that a backlog of brief calls can't hold the loop either
    return function(*arguments)
