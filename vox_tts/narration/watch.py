"""Waiting for a condition on one event loop."""

import asyncio
from collections.abc import Callable


class Watch:
    """Whoever changes something tests the conditions, which costs far less than waking their tasks to look."""

    def __init__(self) -> None:
        self._conditions: dict[asyncio.Future[None], Callable[[], object]] = {}

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._conditions[met := asyncio.get_running_loop().create_future()] = condition
            try:
                await met
            finally:
                del self._conditions[met]

    def notify(self) -> None:
        for met, condition in self._conditions.items():
            if not met.done() and condition():
                met.set_result(None)
