"""A leading bracket is a style only if it plainly describes a voice or a manner. The examples are model-written."""

import asyncio

import pytest

from vox_tts.text.live import LiveText
from vox_tts.text.segmenting import WholeText
from vox_tts.voices.design import BUILT_IN

DESCRIPTIONS = [
    *BUILT_IN.values(),
    "A calm old man",
    "whispering",
    "Happily",
    "slightly faster, cheerful tone",
    "in a British accent",
    "A 30-year-old woman with a husky voice.",
    "Gruff sailor leaning on the rail at night, muttering orders into the wind",
    "Nervous, as if he had been caught in a lie",
    "A calm, relaxed voice.",
    "Speaks slowly and calmly.",
    "sarcastically",
    "Excited!",
    "The voice of an old man",
    "Texan accent",
    "Read it slowly",
    "like a pirate",
    "慢一点",
    "温柔的女声",
    "语速很快",
    "粤语",
    "一位年轻的主持人，语气轻松，像在和朋友聊天",
]
ASIDES = [
    "He had never seen the sea.",
    "Translated from the French",
    "Reuters",
    "Continued",
    "Seriously",
    "Sad, but true",
    "Happy birthday",
    "Voice recording, 1921",
    "The old man's voice trembled.",
    "A woman sighs.",
    "Speaking of which",
    "A young woman, like many others in the town, never saw the sea",
    "Girls like singing, and nobody ever asked them why",
    "Tom shouted angrily",
    "Door slams, woman screams",
    "Boy meets girl",
    "Speaker 1",
    "URGENT",
    "Old news",
    "Quiet, everyone!",
    "老人像往常一样走到海边坐下",
    "老人很伤心",
    "青年报",
    "他从未见过大海。",
    "注：原文为英文",
    "声音来自远方",
    "Er hatte das Meer nie gesehen.",
]


def read(bracket, inline_style):
    """Whether it was taken for a style, and what is spoken; the same for whole text and live."""

    async def live():
        text = LiveText()
        for character in written:
            text.write(character)
        text.end()
        await text.read_style(inline_style)
        return text.style, "".join([segment.text async for segment in text.segments()])

    written = f"({bracket}) It began."
    whole, (style, spoken) = WholeText(written, inline_style), asyncio.run(live())
    assert (style, spoken.replace(" ", "")) == (whole.style, whole.spoken.replace(" ", ""))
    return bool(whole.style), whole.spoken


@pytest.mark.parametrize("bracket", DESCRIPTIONS)
def test_a_description_is_a_style_unless_that_is_turned_off(bracket):
    assert read(bracket, None) == (True, "It began.")
    assert read(bracket, False) == (False, f"{bracket} It began.")


@pytest.mark.parametrize("bracket", ASIDES)
def test_anything_else_is_spoken_unless_a_style_is_insisted_on(bracket):
    assert read(bracket, None) == (False, f"{bracket} It began.")
    assert read(bracket, True) == (True, "It began.")
