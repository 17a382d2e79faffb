"""However much one client asks for, the next finds a slot."""

import asyncio
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from vox_tts.narration.fair_share import FairShare


def granted(tickets):
    return Counter(ticket.client for ticket in tickets if ticket.granted.is_set())


@given(st.integers(1, 40), st.lists(st.tuples(st.sampled_from("aaaabbc-"), st.integers(1, 30)), max_size=20))
def test_each_client_has_a_ticket_and_more_only_while_slots_are_spare(slots, actions):
    async def play():
        share = FairShare(slots)
        asked = []
        shared = slots - max(1, slots // 16)
        for client, number in actions:
            before = granted(asked).total()
            if client != "-":
                asked += [share.ask(client) for _ in range(number)]
            elif asked:
                asked.pop(number % len(asked)).release()
            await asyncio.sleep(0)
            held = granted(asked)
            assert set(held) == {ticket.client for ticket in asked}
            assert min(shared, len(asked)) <= held.total() <= max(shared, before + 1)
        assert len(share) == len(asked)

    asyncio.run(play())


def test_a_free_slot_goes_to_the_client_with_fewest():
    async def play():
        share = FairShare(9)
        first, second = ([share.ask(client) for _ in range(20)] for client in "ab")
        assert granted(first + second) == {"a": 8, "b": 1}
        for _ in range(7):
            first.pop(0).release()
            await asyncio.sleep(0)
        assert granted(first + second) == {"a": 4, "b": 4}

    asyncio.run(play())
