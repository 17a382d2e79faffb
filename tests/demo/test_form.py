"""What a person has typed or recorded outlasts a lost network, a restart, a reload and a stray click."""

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from helpers.browser import separate_demo
from helpers.scripted import serving
from helpers.support import recording, wait_until

pytestmark = pytest.mark.slow

COME_BACK = "dispatchEvent(new Event('focus'))"


def test_losing_the_network_loses_nothing(visitor):
    network = visitor.page.context
    visitor.field("Text").fill("0.3")
    network.set_offline(True)
    visitor.button("Speak").click()
    visitor.expect_message("The server could not be reached")
    network.set_offline(False)
    visitor.expect("#message").to_be_hidden()
    network.set_offline(True)
    visitor.tab("Clone")
    with visitor.page.expect_event("requestfailed", lambda request: "/upload?" in request.url):
        visitor.pick(recording(96_000))
    network.set_offline(False)
    expect(visitor.field("Transcript")).to_have_value("Heard 6 seconds.")
    visitor.tab("Speak")
    visitor.press()
    assert (len(visitor.finish()), visitor.loads) == (0.3 * 48_000, 1)


def test_a_restart_keeps_the_form_and_says_what_it_cost(visit, studio, tmp_path):
    with separate_demo(studio) as demo:
        visitor = visit(demo.url)
        visitor.speak("0.3")
        visitor.field("Text").fill("hang")
        visitor.press()
        visitor.expect("#player").to_contain_text("Waiting for more")
        demo.process.kill()
    visitor.expect("#player").to_contain_text("Cut off: the connection was lost.")
    port = urlsplit(demo.url).port
    with separate_demo(studio, port):
        visitor.expect("#result").to_contain_text("no longer kept")
        expect(visitor.field("Text")).to_have_value("hang")
        assert (len(visitor.speak("0.3")), visitor.loads) == (0.3 * 48_000, 1)
        visitor.tab("Clone")
        visitor.upload(recording(80_000))
        old_clip = Path(visitor.page.locator("#clip a[download]").get_attribute("href").partition("/file=")[2])
        visitor.upload(recording(96_000))
        expect(visitor.field("Transcript")).to_have_value("Heard 6 seconds.")
        visitor.settle()
    os.utime(old_clip, (0, 0))

    # That one ended in good order, and the next needs a key.
    with (
        serving(type(studio.engine)(), api_key="sk-new", voices_dir=str(tmp_path)) as server,
        separate_demo(server, port),
    ):
        visitor.field("Name of the clone").fill("Mine")
        visitor.button("Save the clone").click()
        visitor.expect_message("The API key is missing or wrong")
        visitor.field("API key").fill("sk-new")
        visitor.expect("#message").to_be_hidden()
        visitor.button("Save the clone").click()
        visitor.expect_message("Saved Mine")
        assert [(voice.seconds, voice.ref_text) for voice in server.service.voices.list()] == [(6, "Heard 6 seconds.")]
        wait_until(lambda: not old_clip.exists())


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
    visitor.page.get_by_text("Advanced", exact=True).click()
    visitor.field("Seed").fill("lucky")
    plainer = replace(studio.engine.info, model="plainer", follows_style=False, follows_seed=False)
    with monkeypatch.context() as patch:
        patch.setattr(studio.engine, "info", plainer)
        visitor.page.evaluate(COME_BACK)
        visitor.expect("#status").to_contain_text("plainer")
        expect(visitor.field("Style")).to_be_disabled()
        expect(visitor.field("Seed")).to_be_disabled()
        visitor.field("Normalize").check()
        visitor.speak("I have 3 pears.")  # the seed is ignored
        assert studio.engine.last.text == "I have three pears."
    visitor.page.evaluate(COME_BACK)
    expect(visitor.field("Style")).to_be_enabled()
    expect(visitor.field("Style")).to_have_value("Brisk")
    expect(visitor.page.get_by_text("no styles")).to_be_hidden()
