"""Saving and deleting voices: nothing is replaced unasked, and nothing else changes."""

import pytest
from playwright.sync_api import expect

from helpers.support import recording

pytestmark = pytest.mark.slow


def design(visitor, description="A calm old man"):
    visitor.tab("Design")
    visitor.field("Description").fill(description)
    visitor.press("Listen to the design")
    visitor.finish()


@pytest.mark.parametrize("kind", ["clone", "design"])
def test_saving_under_a_name_that_is_taken_asks_first(visitor, studio, kind):
    if kind == "design":
        design(visitor)
    else:
        visitor.tab("Clone")
        visitor.upload(recording(96_000))
        expect(visitor.field("Transcript")).to_have_value("Heard 6 seconds.")
    studio.voices.add("Gran", recording(), ref_text="The old one.")  # which this page has never listed
    before = studio.voices.list()

    visitor.field(f"Name of the {kind}").fill("Alloy")
    assert "alloy is a built-in voice" in visitor.answer(f"Save the {kind}", yes=False)
    visitor.field(f"Name of the {kind}").fill(" ＧＲＡＮ ")
    assert "already a voice called Gran" in visitor.answer(f"Save the {kind}", yes=False)
    assert studio.voices.list() == before
    visitor.expect("#message").to_be_hidden()

    visitor.answer(f"Save the {kind}", yes=True)
    visitor.expect_message("Saved ＧＲＡＮ")
    assert [voice.name for voice in studio.voices.list()] == ["ＧＲＡＮ"]


def test_a_design_is_kept_while_other_things_are_played(visitor, studio):
    studio.voices.add("Gran", recording())
    design(visitor)
    heard = studio.engine.last
    design(visitor, "A child")
    visitor.tab("Voices")
    visitor.choose("Stored or built-in voice", "Gran")
    visitor.press("Preview")
    visitor.finish()

    visitor.tab("Design")
    expect(visitor.page.get_by_text("another speaker, unless Seed")).to_be_visible()
    visitor.field("Description").fill("A calm  old man ")
    visitor.field("Name of the design").fill("Old man")
    visitor.button("Save the design").click()
    visitor.expect_message("Saved Old man")
    saved = studio.engine.last
    assert saved is not heard
    assert (saved.text, saved.style, saved.seed) == (heard.text, heard.style, heard.seed)


def test_deleting_a_voice_changes_speaks_only_if_it_was_that_one(visit, studio):
    for name in ("Ann", "Bob", "Cy", "Di"):
        studio.voices.add(name, recording())
    visitor = visit(studio.demo)
    visitor.choose("Voice", "Ann")
    for name, left in ("Bob", "Ann"), ("Ann", "default"):
        visitor.tab("Voices")
        visitor.page.locator("#stored li", has_text=name).click()
        visitor.expect("#stored [aria-pressed=true]").to_have_text(name)
        visitor.answer("Delete", yes=False)
        assert name in [voice.name for voice in studio.voices.list()]
        assert f"Delete the voice {name}?" in visitor.answer("Delete", yes=True)
        visitor.expect_message("Deleted Bob." if name == "Bob" else "The voice under Speak is now default.")
        visitor.tab("Speak")
        visitor.settle()
        expect(visitor.field("Voice")).to_have_value(left)
    visitor.tab("Voices")
    visitor.choose("Stored or built-in voice", "nova")
    visitor.button("Delete").click()
    visitor.expect_message("nova is built in, and can't be deleted.")

    for name, button in ("Cy", "Preview"), ("Di", "Delete"):
        visitor.page.locator("#stored li", has_text=name).click()
        studio.voices.remove(name)  # elsewhere
        visitor.button(button).click()
        visitor.expect_message(f"There is no voice called {name}.")
        visitor.expect("#stored").not_to_contain_text(name)
        expect(visitor.field("Stored or built-in voice")).to_have_value("")
