"""A browser, and a demo whose engine and Whisper do what a test tells them."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from helpers.browser import Visitor, chromium, separate_demo
from helpers.scripted import ScriptedEngine, serving
from helpers.support import SENTENCE
from vox_tts import Synthesizer


class CloningEngine(ScriptedEngine):
    """It takes any voice, and plays a short tone for a text that is no script."""

    info = replace(ScriptedEngine.info, clip_sample_rate=16_000)

    async def start(self, segment, *, admitted=False):
        self.last = segment
        is_script = segment.text[0].islower() or segment.text[0].isdigit()
        return await super().start(segment if is_script else replace(segment, text="0.2"))


class Whisper:
    """It hears how many seconds there are, and gives each word an equal share of them."""

    def __init__(self):
        self.calls = 0
        self.fault = None  # what aligning raises
        self.may_align = threading.Event()
        self.may_align.set()
        self._free = threading.Event()
        self._free.set()

    async def atranscribe(self, recordings, *_, **__):
        self.calls += 1
        await asyncio.to_thread(self._free.wait)
        return [f"Heard {recording.seconds:.0f} seconds." for recording in recordings]

    async def aalign(self, recording, words, _language):
        while not self.may_align.is_set():  # noqa: ASYNC110 (a thread would be left waiting by a hang-up)
            await asyncio.sleep(0.01)
        if self.fault:
            raise self.fault
        return list(pairwise(np.linspace(0, recording.seconds, len(words) + 1)))

    @contextmanager
    def held(self):
        self._free.clear()
        try:
            yield
        finally:
            self._free.set()


@pytest.fixture(scope="session")
def speech_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "speech.wav"
    with Synthesizer.load("piper") as piper:
        piper.speak(SENTENCE).save(path)
    return path


@pytest.fixture(scope="module")
def browser(speech_file):
    """Not for longer: Playwright keeps an event loop running in this thread."""
    with chromium(microphone=speech_file) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens pages, and afterwards checks that none reached another host, was refused, or ran a hostile text."""
    visitors = []

    def open_page(url, **options):
        visitor = Visitor(browser, url, **options)
        visitors.append(visitor)
        return visitor

    yield open_page
    for visitor in visitors:
        assert visitor.outside == []
        assert visitor.refused == []
        assert visitor.page.evaluate("window.hacked") is None
        visitor.page.close()


@pytest.fixture(scope="module")
def running_studio(tmp_path_factory):
    """Not for longer: an idle Gradio polls its queue every millisecond, which slows all later tests."""
    settings = {"voices_dir": str(tmp_path_factory.mktemp("voices")), "inline_style": False}  # the page overrides it
    with serving(CloningEngine(), **settings) as server, separate_demo(server) as demo:
        server.demo = demo.url
        # For good, since a speech that outlasts its test would load the real Whisper.
        server.service.recogniser.aalign = lambda *arguments: server.whisper.aalign(*arguments)
        yield server


@pytest.fixture
def studio(running_studio, monkeypatch):
    """`vox-tts demo`, in front of a server with no voices that plays as many seconds of tone as its text says."""
    server = running_studio
    server.voices = server.service.voices
    server.whisper = Whisper()
    monkeypatch.setattr(server.service.recogniser, "atranscribe", server.whisper.atranscribe)
    for voice in server.voices.list():
        server.voices.remove(voice.name)
    return server


@pytest.fixture
def visitor(visit, studio):
    visitor = visit(studio.demo)
    yield visitor
    visitor.settle()  # or an event that is still under way would reach the next test's Whisper
