"""What a person has typed or recorded outlasts a lost network, a restart, a reload and a stray click."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from helpers.browser import separate_demo
from helpers.support import recording

pytestmark = pytest.mark.slow

COME_BACK = "dispatchEvent(new Event('focus'))"


def test_losing_the_network_loses_nothing(visitor):
    network = visitor.page.context
    visitor.field("Text").fill("0.3")
    network.set_offline(True)
    visitor.button("Speak").click()
    visitor.expect_message("The server could not be reached")
    visitor.tab("Clone")
    with visitor.page.expect_event("requestfailed", lambda request: "/upload?" in request.url):
        visitor.pick(recording(96_000))
    network.set_offline(False)
    expect(visitor.field("Transcript")).to_have_value("Heard 6 seconds.")
    visitor.tab("Speak")
    visitor.press()
    assert (len(visitor.finish()), visitor.loads) == (0.3 * 48_000, 1)


def test_a_restart_keeps_the_form_and_says_what_it_cost(visit, studio):
    with separate_demo(studio) as demo:
        visitor = visit(demo.url)
        visitor.speak("0.3")
        visitor.field("Text").fill("hang")
        visitor.press()
        visitor.expect("#player").to_contain_text("Waiting for more")
        demo.process.kill()
    visitor.expect("#player").to_contain_text("Cut off: the connection was lost.")
    with separate_demo(studio, urlsplit(demo.url).port):
        visitor.expect("#result").to_contain_text("no longer kept")
        expect(visitor.field("Text")).to_have_value("hang")
        assert (len(visitor.speak("0.3")), visitor.loads) == (0.3 * 48_000, 1)


def test_the_form_comes_back_after_a_reload(visitor, studio):
    visitor.field("Text").fill("My text")
    visitor.tab("Clone")
    visitor.upload(recording(112_000))
    visitor.field("Transcript").fill("My words")
    visitor.settle()
    visitor.upload(recording(96_000))
    visitor.tab("Design")
    visitor.field("Description").fill("My description")
    visitor.settle()
    for _ in range(2):  # the second time, with tabs that were never opened
        visitor.page.reload()
        expect(visitor.button("Speak")).to_be_enabled()
        expect(visitor.field("Text")).to_have_value("My text")
    visitor.tab("Design")
    expect(visitor.field("Description")).to_have_value("My description")
    visitor.tab("Clone")
    visitor.field("Name of the clone").fill("Mine")
    assert "written for another clip" in visitor.answer("Save the clone", yes=True)
    visitor.expect_message("Saved Mine")
    assert [(voice.seconds, voice.ref_text) for voice in studio.voices.list()] == [(6, "My words")]


def test_an_example_asks_before_it_replaces_typing(visitor):
    visitor.button("Story").click()
    expect(visitor.field("Style")).to_have_value("A calm old man")
    visitor.field("Text").fill("My text")
    visitor.answer("Greeting", yes=False)
    expect(visitor.field("Text")).to_have_value("My text")
    visitor.answer("Greeting", yes=True)
    expect(visitor.field("Text")).to_have_value(re.compile("Good morning"))


def test_the_page_follows_the_server_when_one_comes_back_to_it(visitor, studio, monkeypatch):
    visitor.field("Style").fill("Brisk")
    with monkeypatch.context() as patch:
        patch.setattr(studio.engine, "info", replace(studio.engine.info, model="plainer", follows_style=False))
        visitor.page.evaluate(COME_BACK)
        visitor.expect("#status").to_contain_text("plainer")
        expect(visitor.field("Style")).to_be_disabled()
    visitor.page.evaluate(COME_BACK)
    expect(visitor.field("Style")).to_be_enabled()
    expect(visitor.field("Style")).to_have_value("Brisk")
    expect(visitor.page.get_by_text("no styles")).to_be_hidden()
