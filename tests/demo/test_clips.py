"""The Clone tab: which files it takes, and that a transcript is neither lost nor saved with the wrong clip."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from helpers.browser import HOSTILE
from helpers.support import audio_file, compressed, recording, wait_until

pytestmark = pytest.mark.slow

DROP = """(zone, bytes) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.webm", { type: "video/webm" }));
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def clip(seconds):
    return recording(seconds * 16_000)


def stored(studio):
    return [(voice.seconds, voice.ref_text) for voice in studio.voices.list()]


@pytest.fixture
def transcript(visitor):
    visitor.tab("Clone")
    visitor.field("Name of the clone").fill("Mine")
    return visitor.field("Transcript")


def test_a_transcript_typed_before_its_clip_stays_and_is_saved(visitor, studio, transcript):
    transcript.fill("My own words.")
    visitor.upload(clip(6))
    visitor.expect("#transcript-note").to_have_text("Whisper heard: Heard 6 seconds.")
    expect(transcript).to_have_value("My own words.")
    questions = []
    visitor.page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    visitor.button("Save the clone").click()
    visitor.expect_message("Saved Mine")
    visitor.button("Save the clone").hover()
    for press in (visitor.page.mouse.down, visitor.page.mouse.up):  # a double click, slower than the saving
        press(click_count=2)
    visitor.settle()
    assert (stored(studio), questions) == ([(6, "My own words.")], [])

    visitor.page.get_by_label("Reference", exact=True).check()
    visitor.field("Name of the clone").fill("Bare")
    visitor.button("Save the clone").click()
    visitor.expect_message("the transcript is not saved")


def test_whisper_replaces_only_what_it_was_asked_to(visitor, studio, transcript):
    for ask in (lambda: visitor.upload(clip(6)), visitor.button("Use Whisper's transcript").click):
        with studio.whisper.held():
            ask()
            visitor.expect("#transcript-note").to_have_text("Whisper is listening…")
            transcript.press_sequentially("Typed.")
        visitor.expect("#transcript-note").to_contain_text("Whisper heard")
    expect(transcript).to_have_value("Typed.Typed.")
    visitor.button("Use Whisper's transcript").click()
    expect(transcript).to_have_value("Heard 6 seconds.")


def test_whispers_transcript_goes_with_its_clip(visitor, studio, transcript):
    visitor.upload(clip(6))
    expect(transcript).to_have_value("Heard 6 seconds.")
    with studio.whisper.held():
        visitor.upload(clip(7))
        visitor.button("Save the clone").click()
        visitor.expect_message("This mode needs the transcript")
    expect(transcript).to_have_value("Heard 7 seconds.")
    visitor.expect("#message").to_be_hidden()
    assert stored(studio) == []


def test_a_transcript_that_comes_after_its_clip_has_gone_is_dropped(visitor, studio, transcript):
    with studio.whisper.held():
        visitor.upload(clip(6))
        wait_until(lambda: visitor.page.evaluate("true") and studio.whisper.calls)
        visitor.upload(b"not audio")
        visitor.expect("#clip-note").to_contain_text("The clip is damaged")
    visitor.settle()
    expect(transcript).to_have_value("")
    visitor.expect("#transcript-note").to_be_hidden()


def test_a_typed_transcript_outlives_its_clip_and_is_saved_with_another_only_on_request(visitor, studio, transcript):
    visitor.upload(clip(6))
    expect(transcript).to_have_value("Heard 6 seconds.")
    transcript.fill(HOSTILE)
    visitor.page.locator("#clip").get_by_label("Clear").click()
    visitor.settle()
    transcript.press("End")
    transcript.press("!")  # with no clip
    visitor.upload(clip(7))
    visitor.expect("#transcript-warning").to_contain_text("written for another clip")
    visitor.expect("#transcript-note").to_contain_text("Heard 7 seconds.")  # or it would fill the emptied box
    transcript.press("End")
    transcript.press("Backspace")  # with the new one
    transcript.press("ControlOrMeta+a")
    transcript.press("Delete")
    visitor.expect("#transcript-warning").to_be_hidden()
    transcript.press("ControlOrMeta+z")
    visitor.expect("#transcript-warning").to_be_visible()
    assert "written for another clip" in visitor.answer("Save the clone", yes=False)
    assert stored(studio) == []
    visitor.answer("Save the clone", yes=True)
    visitor.expect_message("Saved Mine")
    assert stored(studio) == [(7, HOSTILE)]
    visitor.expect("#transcript-warning").to_be_hidden()

    visitor.upload(clip(8))
    visitor.expect("#transcript-warning").to_be_visible()
    transcript.fill("Written anew.")
    visitor.expect("#transcript-warning").to_be_hidden()


def test_a_file_is_judged_by_its_content_whether_picked_or_dropped(visitor, transcript):
    with visitor.page.expect_file_chooser() as picker:
        visitor.page.locator("#clip").get_by_text("Click to Upload").click()
    assert picker.value.element.get_attribute("accept") is None
    visitor.page.locator("#clip").get_by_text("Click to Upload").evaluate(DROP, list(compressed("webm", "libopus")))
    expect(transcript).to_have_value("Heard 2 seconds.")
    for data, name, type, seconds in [
        (clip(6), "no extension", "application/octet-stream", 6),
        (compressed("webm", "libopus"), "call.webm", "video/webm", 2),
        (clip(7), "wrong.txt", "text/plain", 7),
        (compressed("mp4", "aac"), "film.mp4", "video/mp4", 2),
    ]:
        visitor.upload(data, name, type)
        expect(transcript).to_have_value(f"Heard {seconds} seconds.")
    visitor.expect(".toast-body").to_have_count(0)


def test_a_poor_clip_is_flagged_at_once(visitor, studio, transcript):
    for data, words in [
        (audio_file(np.zeros(96_000), 16_000), "The clip is silent"),
        (clip(72), "The clip is too long; a clip must be 1 to 60 s of speech."),
        (recording(8_000), "The clip is 0.50 s long"),
        (b"<html>", "The clip is damaged"),
    ]:
        visitor.upload(data)
        visitor.expect("#clip-note").to_contain_text(words)
    visitor.settle()
    assert studio.whisper.calls == 0
    visitor.upload(clip(2))
    visitor.expect("#clip-note").to_contain_text("5 to 30 s clones best")
    visitor.upload(clip(6))
    visitor.expect("#clip-note").to_be_hidden()


def test_turning_to_the_microphone_asks_before_it_drops_the_clip(visitor, transcript):
    visitor.upload(clip(6))
    microphone = visitor.page.get_by_label("Record audio")
    assert visitor.answer(microphone, yes=False) == "Discard this clip?"
    expect(transcript).to_have_value("Heard 6 seconds.")
    visitor.answer(microphone, yes=True)
    expect(transcript).to_have_value("")


def test_a_clip_that_has_been_cleared_out_says_so(visitor, transcript):
    visitor.upload(clip(9))
    expect(transcript).to_have_value("Heard 9 seconds.")
    visitor.settle()
    Path(visitor.page.locator("#clip a[download]").get_attribute("href").partition("/file=")[2]).unlink()
    visitor.button("Save the clone").click()
    visitor.expect_message("The clip has expired. Record or upload it again.")
    visitor.upload(clip(6))
    visitor.expect("#message").to_be_hidden()
