"""Keeping the event loop free, without a trip to a thread for work that is shorter than the trip."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


async def offload(function: Callable[[*Arguments], Result], *arguments: *Arguments, unless: bool) -> Result:
    """Call it in a thread, `unless` it is known to be brief: about a millisecond or less.

    A trip takes the GIL several times over, from an engine whose step is waiting for it.
    """
    return function(*arguments) if unless else await asyncio.to_thread(function, *arguments)
