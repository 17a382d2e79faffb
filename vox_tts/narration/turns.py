"""Sharing an engine's slots between clients. Nothing is preempted, so some are kept free for newcomers."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

MAX_AHEAD = 3  # segments, beyond the one being read


class Turn:
    """One segment's right to join the engine's queue."""

    def __init__(self, turns: "Turns", client: Hashable) -> None:
        self._turns = turns
        self.client = client
        self.loop = asyncio.get_running_loop()
        self.granted = asyncio.Event()
        self.is_extra = False  # its client had another when it was granted

    def end(self) -> None:
        """From any thread, whether or not it was granted."""
        self._turns._end(self)


class Turns:
    """A client's one turn is granted at once. It has more only while slots are spare, and those with fewest go first.

    There is no lock, since a finaliser may end a turn in the middle of any of this. Loops that race overshoot by one.
    """

    def __init__(self, slots: int, is_shared: bool = True) -> None:
        """An engine that is not shared has one client, which may fill it."""
        self.most_ahead = MAX_AHEAD if is_shared else slots + slots // 2  # so that one long segment idles no slot
        self._for_clients = slots - is_shared * max(1, slots // 16)
        self._for_look_ahead = slots - is_shared * max(1, slots // 4)  # which is only a head start, and so leaves more
        self._held: set[Turn] = set()
        self._waiting: dict[Turn, None] = {}  # in order

    def __len__(self) -> int:
        return len(self._held) + len(self._waiting)

    @property
    def allows_look_ahead(self) -> bool:
        return len(self) < self._for_look_ahead

    def ask(self, client: Hashable) -> Turn:
        self._waiting[turn := Turn(self, client)] = None
        self._grant(turn.loop)
        return turn

    def _end(self, turn: Turn) -> None:
        self._held.discard(turn)
        self._waiting.pop(turn, None)
        for loop in {waiting.loop for waiting in list(self._waiting)}:
            with suppress(RuntimeError):  # the loop is gone
                loop.call_soon_threadsafe(self._grant, loop)

    def _grant(self, loop: asyncio.AbstractEventLoop) -> None:
        held = Counter(turn.client for turn in list(self._held))
        while waiting := [turn for turn in list(self._waiting) if turn.loop is loop]:
            turn = min(waiting, key=lambda turn: held[turn.client])
            if held[turn.client] and len(self._held) >= self._for_clients:
                return
            self._waiting.pop(turn, None)
            self._held.add(turn)
            turn.is_extra = held[turn.client] > 0
            held[turn.client] += 1
            turn.granted.set()
