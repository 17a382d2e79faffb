"""Text that arrives in pieces, with or without pauses."""

import asyncio
import re
import selectors

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.text import live
from vox_tts.text.live import LiveText

PAUSE = None
# fmt: off
WORDS = [
    "www.example.com.", "https://example.com/a.", "Dr. Lee", "costs 3.50", "Hello", "world.", "Really?", "e.g. oats,",
    "1,000", "at 3:30;", "**bold words.**", "你好，", "这是一个测试程序。", "“好的。”", "{zhong4}", "[laughing]",
    "(an aside)", "No. 5", "etc. and", "\n\n", "\n- ",
]
# fmt: on
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=14).map(" ".join)


class SimulatedLoop(asyncio.SelectorEventLoop):
    """An event loop that calls `when_idle` instead of sleeping. It has no threads, and its clock is moved by hand."""

    def __init__(self, when_idle):
        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if timeout != 0:
                    when_idle()
                return []

        self.now = 0.0
        super().__init__(Selector())

    def time(self):
        return self.now

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        future.set_result(function(*arguments))
        return future


def read(pieces, by_clause=False):
    """The style, and each sentence with the writer's steps until it came. Each piece is a step, and so is the end.

    The writer takes a step exactly when the reader waits.
    """
    text = LiveText(by_clause=by_clause)
    steps = 0

    def take_step():
        nonlocal steps
        if steps == len(pieces):
            text.end()
        elif pieces[steps] is PAUSE:
            loop.now += 2 * live.PATIENCE_SECONDS
        else:
            text.write(pieces[steps])
        steps += 1

    async def read_all():
        await text.read_style(None)
        return text.style, [(segment.text, steps) async for segment in text.segments()]

    loop = SimulatedLoop(take_step)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(read_all())


def sentences(pieces, **options):
    return [text for text, _ in read(pieces, **options)[1]]


@given(texts, st.booleans())
def test_one_character_at_a_time_gives_the_same_sentences_as_the_whole(text, by_clause):
    assert sentences(list(text), by_clause=by_clause) == sentences([text], by_clause=by_clause)
    assert read(list(text))[0] == read([text])[0]


@given(texts, st.sets(st.integers(0, 120), max_size=30), st.booleans())
def test_pauses_lose_and_repeat_nothing(text, pauses, by_clause):
    pieces = []
    for place, character in enumerate(text):
        pieces.append(character)
        if place in pauses:
            pieces.append(PAUSE)
    paused = "".join(sentences(pieces, by_clause=by_clause))
    whole = "".join(sentences([text], by_clause=by_clause))
    assert re.findall(r"\w", paused) == re.findall(r"\w", whole)


def test_a_sentence_comes_as_soon_as_the_next_begins():
    text = "Dr. Lee paid 3.50 for it. Then he left."
    assert read(list(text))[1] == [("Dr. Lee paid 3.50 for it.", text.index("T") + 1), ("Then he left.", len(text) + 1)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("Let me check.", " It is sunny.", [("Let me check.", 2), ("It is sunny.", 4)]),
        ("我查一下。", "今天是晴天。", [("我查一下。", 2), ("今天是晴天。", 4)]),
        ("他说：“好。", "”然后走了。", [("他说：“好。", 2), ("然后走了。", 4)]),
        ("It sold 3 Mio.", " Das ist gut.", [("It sold 3 Mio.", 2), ("Das ist gut.", 4)]),
        ("Ask Dr.", " Lee.", [("Ask Dr. Lee.", 4)]),
        ("It costs 3.", "50 now.", [("It costs 3.50 now.", 4)]),
        ("Go to www.", "example.com. No.", [("Go to example.com.", 3), ("No.", 4)]),
        ("Let me", " check.", [("Let me check.", 4)]),
        ("Buy oats etc.", " and $5 of milk.", [("Buy oats etc.", 2), ("and $5 of milk.", 4)]),  # guessed wrongly
    ],
)
def test_a_writer_that_pauses_after_a_sentence_is_not_waited_for(before, after, expected):
    assert read([before, PAUSE, after])[1] == expected


def test_a_guess_that_the_text_does_not_bear_out_takes_nothing_from_what_follows():
    assert sentences(["Hello.\n\n[1]: example.", PAUSE, "com/a\n\nDo not pay them."])[-1] == "Do not pay them."


def test_the_pause_is_noticed_on_a_real_clock(monkeypatch):
    async def first():
        text = LiveText()
        text.write("Let me check.")
        return (await anext(text.segments())).text

    monkeypatch.setattr(live, "PATIENCE_SECONDS", 0.01)
    assert asyncio.run(first()) == "Let me check."


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        ("Well, if it rains tomorrow, we stay; else we go.", ["Well, if it rains tomorrow,", "we stay; else we go."]),
        ("We counted all of the 1,000 pears at 3:30 today.", ["We counted all of the 1,000 pears at 3:30 today."]),
        ("会议开始的时间是3：30，共有1，000人。", ["会议开始的时间是3：30，", "共有1，000人。"]),
        ("如果明天下雨的话，我们就留在家里。", ["如果明天下雨的话，", "我们就留在家里。"]),
        ("That was very funny [laughing, softly] indeed.", ["That was very funny [laughing, softly] indeed."]),
    ],
)
def test_clauses(text, clauses):
    assert sentences(list(text), by_clause=True) == clauses


@pytest.mark.parametrize(
    ("text", "style", "spoken"),
    [
        (" (calm, warm)Hello.", " (calm, warm)", ["Hello."]),
        ("(1) Hello.", "", ["1 Hello."]),
        ("(Hello.", "", ["Hello."]),
    ],
)
def test_only_a_leading_description_is_a_style(text, style, spoken):
    assert (read(list(text))[0], sentences(list(text))) == (style, spoken)
