"""Each word is marked as it is heard, and the subtitles follow the speech without holding it up."""

from dataclasses import replace

import pytest

from helpers.browser import CONTRASTS, HOSTILE
from helpers.wire import http
from vox_tts import SynthesisError

pytestmark = pytest.mark.slow

# So that no word is missed, however slow the machine: the marks follow a clock that the test sets.
HOLD_CLOCKS = """() => {
  window.seconds = 0;
  for (const kind of [BaseAudioContext, HTMLMediaElement]) {
    Object.defineProperty(kind.prototype, "currentTime", { get: () => window.seconds });
  }
  Object.defineProperty(AudioContext.prototype, "outputLatency", { get: () => 0 });
  AudioBufferSourceNode.prototype.start = AudioBufferSourceNode.prototype.stop = () => {};  // so none ever ends
}"""


def expect_marks(visitor, marks):
    for seconds, word in marks.items():
        visitor.page.evaluate(f"seconds = {seconds}")
        visitor.expect("#words [aria-current]").to_have_text(word)


def test_each_word_is_marked_in_both_players_and_stays_text(visitor, studio, monkeypatch):
    start = studio.engine.start
    monkeypatch.setattr(studio.engine, "start", lambda segment, **_: start(replace(segment, text="6")))
    visitor.page.evaluate(HOLD_CLOCKS)
    visitor.field("Text").fill(f"(calm) Say 你好 `{HOSTILE}`")
    visitor.press()
    visitor.expect("#words").to_have_text(f"Say 你好 {HOSTILE}")
    marks = {0.6: "Say", 2.6: "好", 1.6: "你", 5.6: 'onerror="window.hacked=1">'}
    expect_marks(visitor, marks)
    for scheme in ("light", "dark"):
        visitor.page.evaluate(f"document.body.classList.toggle('dark', {scheme!r} === 'dark')")
        assert min(ratio for ratio, text in visitor.page.evaluate(CONTRASTS) if text in marks.values()) >= 4.5

    visitor.button("Stop").click()
    visitor.expect("#words [aria-current]").to_have_count(0)
    visitor.page.locator("#result audio").evaluate("audio => { audio.loop = true; return audio.play(); }")
    expect_marks(visitor, marks)

    visitor.field("Text").fill("Long. " * 5_000)  # a refusal takes nothing away
    visitor.press()
    visitor.expect_message("30,000 characters")
    visitor.expect("#words").to_contain_text("Say 你好")
    with visitor.page.expect_download() as download:
        visitor.page.get_by_text("WebVTT").click()
    assert download.value.suggested_filename == "speech.vtt"
    assert "&lt;img" in download.value.path().read_text()


def test_nothing_waits_for_the_words_and_their_failure_costs_only_the_subtitles(visitor, studio):
    visitor.page.route("**/words", lambda route: route.abort(), times=1)  # so the page is not told of the first's end
    for streamed, fault in [(True, None), (False, SynthesisError("The test's fault."))]:
        studio.whisper.may_align.clear()
        visitor.field("Stream").set_checked(streamed)
        assert len(visitor.speak("Good morning.")) == 0.2 * 48_000
        visitor.expect("#subtitles").to_contain_text("Whisper is timing the words")
        studio.whisper.fault = fault
        studio.whisper.may_align.set()
        if not fault:
            link = visitor.page.get_by_text("SRT", exact=True).evaluate("link => link.href")
            assert http.get(link).text == "1\n00:00:00,000 --> 00:00:00,200\nGood morning.\n"
            assert [http.get(link.replace(".srt", end)).status_code for end in (".flac", ".mulaw")] == [200, 404]
    visitor.expect("#subtitles").to_contain_text("no subtitles. The words' times stop after 0 words: The test's fault.")
    visitor.expect("#result").to_contain_text("Download mp3")
