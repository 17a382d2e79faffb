"""Waiting for a condition on one event loop."""

import asyncio
from collections.abc import Callable

Predicate = Callable[[], object]


class Condition:
    """An asyncio condition whose predicates run in `notify`, so that only satisfied waiters wake.

    That costs far less than waking each task to look.
    """

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], Predicate] = {}

    async def wait_for(self, predicate: Predicate) -> None:
        while not predicate():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters[waiter] = predicate
            try:
                await waiter
            finally:
                del self._waiters[waiter]

    def notify(self) -> None:
        for waiter, predicate in self._waiters.items():
            if not waiter.done() and predicate():
                waiter.set_result(None)
