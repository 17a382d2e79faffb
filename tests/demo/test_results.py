"""What stands under the player is about the last speech, and says how that ended."""

import pytest
from playwright.sync_api import expect

from helpers.support import decode
from helpers.wire import http

pytestmark = pytest.mark.slow


def kept_seconds(visitor):
    link = visitor.page.get_by_text("Keep this part as mp3").evaluate("link => link.href")
    return len(decode(http.get(link.replace(".mp3", ".wav")).content, "wav")[0]) / 48_000


def test_a_verdict_goes_with_its_speech_even_if_it_comes_late(visitor, studio):
    visitor.speak("1")
    visitor.button("Check with Whisper").click()
    visitor.expect("#verdict").to_contain_text("Heard 1 seconds")
    visitor.speak("0.3")
    visitor.expect("#verdict").to_be_hidden()

    with studio.whisper.held():
        visitor.button("Check with Whisper").click()
        visitor.expect("#verdict").to_have_text("Whisper is listening…")
        visitor.speak("0.4")
    visitor.settle()
    assert studio.whisper.calls == 2
    visitor.expect("#verdict").to_be_hidden()


def test_speech_that_is_cut_off_or_stopped_says_so_and_its_start_is_kept(visitor):
    visitor.field("Text").fill("cut off")
    visitor.press()
    visitor.expect_message("The speech was cut off. The test's fault.")
    visitor.expect("#player").to_contain_text("Cut off.")
    assert kept_seconds(visitor) == pytest.approx(2, abs=0.2)
    expect(visitor.button("Check with Whisper")).to_be_disabled()

    visitor.field("Text").fill("hang")
    visitor.press()
    visitor.expect("#player").to_contain_text("Waiting for more")
    visitor.expect("#message").to_be_hidden()
    visitor.button("Stop").click()
    visitor.expect("#result").to_contain_text("only the start of the speech")
    assert kept_seconds(visitor) == pytest.approx(1, abs=0.2)


def test_a_refusal_names_the_pages_controls_and_takes_nothing_away(visitor):
    visitor.speak("0.3")
    visitor.button("Check with Whisper").click()
    visitor.expect("#verdict").to_contain_text("Whisper heard")
    before = visitor.page.locator("#result").inner_html()
    visitor.page.get_by_text("Advanced", exact=True).click()
    for text, seed, words in [
        ("Long. " * 5_000, "", "The text has 30,000 characters"),
        ("0.3", "lucky", "Seed (under Advanced) must be a whole number, or empty for a random one."),
        ("0.3", str(2**70), "Seed (under Advanced) must be"),
        (" ", "", "Type a text first."),
    ]:
        visitor.field("Text").fill(text)
        visitor.field("Seed").fill(seed)
        visitor.button("Speak").click()
        visitor.expect_message(words)
        visitor.settle()
        expect(visitor.field("Text")).to_have_value(text)
        assert visitor.page.locator("#result").inner_html() == before
    visitor.expect("#verdict").to_contain_text("Whisper heard")
    with visitor.page.expect_download() as download:
        visitor.page.get_by_text("Download mp3").click()
    assert len(decode(download.value.path().read_bytes(), "mp3")[0]) == pytest.approx(0.3 * 48_000, abs=3000)


def test_a_text_without_words_says_why_it_is_silent(visitor):
    assert not visitor.speak("---").any()
    visitor.expect("#result").to_contain_text("no words")
