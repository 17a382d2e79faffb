"""The page can be read and worked, on a desk and on a phone, light and dark."""

import pytest
from playwright.sync_api import expect

from helpers.browser import CONTRASTS
from helpers.support import recording
from vox_tts.audio.decoding import MAX_BYTES

pytestmark = pytest.mark.slow

SCREENS = {"desk": {"width": 1280, "height": 720}, "phone": {"width": 320, "height": 568}}
IS_VERDICT_IN_VIEW = """() => {
  const verdict = document.querySelector("#verdict");
  const { left, top, bottom } = verdict.getBoundingClientRect();
  return [top + 5, bottom - 5].every(y => verdict.contains(document.elementFromPoint(left + 5, y)));
}"""
LINES = """element => {
  const range = new Range();
  range.selectNodeContents(element);
  return range.getClientRects().length;
}"""
TOO_SMALL = (
    "buttons => buttons.filter(one => Math.min(one.offsetWidth, one.offsetHeight) < 32).map(one => one.outerHTML)"
)


def tour(visitor, studio):
    """Yields at each state of the page that is worth a look."""
    studio.voices.add("Gran", recording(), ref_text="Come in, and shut the door behind you.")
    studio.voices.add("W" * 100, recording(96_000), ref_text="It was a dark and stormy night. " * 5)
    visitor.speak("Good morning.")
    visitor.button("Check with Whisper").click()
    visitor.expect("#verdict").to_contain_text("Whisper heard")
    visitor.page.wait_for_function(IS_VERDICT_IN_VIEW)
    yield "verdict"
    visitor.page.get_by_text("Advanced", exact=True).click()
    yield "speak"
    visitor.tab("Clone")
    yield "empty clone"
    visitor.field("Transcript").fill("My own words.")
    visitor.upload(recording(96_000))
    visitor.expect("#transcript-note").to_contain_text("Whisper heard")
    visitor.upload(recording(32_000))
    visitor.expect("#transcript-note").to_contain_text("Heard 2 seconds")
    visitor.field("Name of the clone").fill("Mine")
    visitor.answer("Save the clone", yes=True)
    visitor.expect_message("Saved Mine")
    yield "clone"
    visitor.page.locator("#clip").get_by_label("Clear").click()
    visitor.page.get_by_label("Record audio").click()
    yield "microphone"
    visitor.tab("Design")
    visitor.button("Listen to the design").click()
    visitor.expect_message("Describe the voice first.")
    yield "design"
    visitor.tab("Voices")
    visitor.expect("#stored li").to_have_count(3)
    assert_names_stand_apart_from_details(visitor)
    visitor.page.locator("#stored li").first.click()
    yield "voices"
    visitor.page.context.set_offline(True)
    visitor.button("Preview").click()
    visitor.expect_message("could not be reached")
    yield "offline"


@pytest.mark.parametrize(("screen", "scheme"), [("desk", "light"), ("phone", "dark")])
def test_every_text_can_be_read_and_nothing_overflows(visit, studio, screen, scheme):
    visitor = visit(studio.demo, viewport=SCREENS[screen], color_scheme=scheme, reduced_motion="reduce")
    for state in tour(visitor, studio):
        visitor.settle()
        visitor.page.wait_for_function("!document.getAnimations().some(one => one.playState === 'running')")
        contrasts = sorted(visitor.page.evaluate(CONTRASTS))
        assert len(contrasts) > 15
        assert [found for found in contrasts if found[0] < 4.5] == [], state
        assert visitor.page.evaluate("document.querySelector('.gradio-container').scrollWidth <= innerWidth"), state
        assert visitor.button("Stop").evaluate(LINES) == 1, state
        if screen == "phone":
            assert visitor.page.locator("#clip button:visible").evaluate_all(TOO_SMALL) == [], state
    is_dark = visitor.page.locator("#result audio").evaluate("audio => getComputedStyle(audio).colorScheme === 'dark'")
    assert is_dark == (scheme == "dark")


def assert_names_stand_apart_from_details(visitor):
    boxes = (visitor.page.locator(f"#stored {part}").first.bounding_box() for part in ("b", "span", "p", "li + li b"))
    name, details, words, following = boxes
    assert details["x"] - (name["x"] + name["width"]) >= 12
    assert name["y"] + name["height"] <= words["y"] <= following["y"] - words["height"] - 12


@pytest.mark.parametrize("screen", SCREENS)
def test_stop_stays_in_reach(visit, studio, screen, tmp_path):
    too_large = tmp_path / "clip.wav"  # picked by its path, since sending the browser 25 MB is slow
    too_large.write_bytes(bytes(MAX_BYTES + 1))
    visitor = visit(studio.demo, viewport=SCREENS[screen])
    visitor.field("Text").fill("hang")
    visitor.press()
    expect(visitor.button("Stop")).to_be_enabled()
    visitor.tab("Clone")
    visitor.page.locator("#clip input[type=file]").set_input_files(too_large)
    visitor.expect(".toast-body").to_be_visible()  # Gradio refuses it, with a message of its own
    for end in ("0", "document.body.scrollHeight"):
        visitor.page.evaluate(f"scrollTo(0, {end})")
        visitor.expect_in_reach(visitor.button("Stop"))
