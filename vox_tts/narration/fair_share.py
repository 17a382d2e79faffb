"""Sharing an engine's slots between clients. Nothing is preempted, so some are kept free for newcomers."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

MAX_AHEAD = 3  # segments, beyond the one being read


class Ticket:
    """One segment's right to join the engine's queue."""

    def __init__(self, share: "FairShare", client: Hashable) -> None:
        self._share = share
        self.client = client
        self.loop = asyncio.get_running_loop()
        self.granted = asyncio.Event()
        self.is_extra = False  # its client had another when it was granted

    def release(self) -> None:
        """Give it back, from any thread, whether or not it was granted."""
        self._share.release(self)


class FairShare:
    """Grants tickets: a client's first at once, and more only while slots are spare, to the client with fewest.

    There is no lock, since a finaliser may release a ticket in the middle of any of this. That is why collections are
    copied before they are iterated. Loops that race overshoot by one.

    Attributes:
        max_ahead: How many segments a request may have beyond the one being read.
    """

    def __init__(self, slots: int, is_shared: bool = True) -> None:
        """An engine that is not shared has one client, which may fill it."""
        if is_shared:
            self.max_ahead = MAX_AHEAD
            self._client_slots = slots - max(1, slots // 16)
            self._look_ahead_slots = slots - max(1, slots // 4)  # look-ahead is only a head start, so it leaves more
        else:
            self.max_ahead = slots + slots // 2  # so that one long segment idles no slot
            self._client_slots = slots
            self._look_ahead_slots = slots
        self._held: set[Ticket] = set()
        self._waiting: dict[Ticket, None] = {}  # in order

    def __len__(self) -> int:
        return len(self._held) + len(self._waiting)

    @property
    def allows_look_ahead(self) -> bool:
        return len(self) < self._look_ahead_slots

    def ask(self, client: Hashable) -> Ticket:
        """Return a ticket, which may have to wait until it is granted."""
        ticket = Ticket(self, client)
        self._waiting[ticket] = None
        self._grant(ticket.loop)
        return ticket

    def release(self, ticket: Ticket) -> None:
        """Forget a ticket, and have each event loop grant what it now can."""
        self._held.discard(ticket)
        self._waiting.pop(ticket, None)
        for loop in {waiting.loop for waiting in list(self._waiting)}:
            with suppress(RuntimeError):  # the loop is gone
                loop.call_soon_threadsafe(self._grant, loop)

    def _grant(self, loop: asyncio.AbstractEventLoop) -> None:
        held = Counter(ticket.client for ticket in list(self._held))
        while True:
            waiting = [ticket for ticket in list(self._waiting) if ticket.loop is loop]
            if not waiting:
                return
            ticket = min(waiting, key=lambda ticket: held[ticket.client])
            is_extra = held[ticket.client] > 0
            if is_extra and len(self._held) >= self._client_slots:
                return
            self._waiting.pop(ticket, None)
            self._held.add(ticket)
            held[ticket.client] += 1
            ticket.is_extra = is_extra
            ticket.granted.set()
