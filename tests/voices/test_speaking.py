"""Stored, designed and built-in voices, as the engine gets them."""

import asyncio
import shutil

import numpy as np
import pytest

from helpers.support import PATCH_SAMPLES, recording, relative_error
from make_standin import make_lora
from vox_tts import InvalidRequestError, SpeechRequest, Synthesizer
from vox_tts.voices import resolver
from vox_tts.voices.design import BUILT_IN, design


@pytest.fixture
def load(tmp_path, standin):
    def start(model=standin, **options):
        loaded.append(Synthesizer.load(model, device="cpu", timesteps=2, voices_dir=tmp_path / "voices", **options))
        return loaded[-1]

    loaded = []
    yield start
    for tts in loaded:
        tts.close()


@pytest.fixture
def designs(monkeypatch):
    """The names of the voices that get designed."""
    names = []

    def noted_design(speak, name, *arguments, **options):
        names.append(name)
        return design(speak, name, *arguments, **options)

    monkeypatch.setattr(resolver, "design", noted_design)
    return names


def hear(tts, **fields):
    return tts.speak(SpeechRequest("Hello.", seed=0, max_new_tokens=2, **fields)).samples


@pytest.mark.parametrize(
    ("ref_text", "fields", "mode"),
    [
        (None, {}, "reference"),
        ("Hi.", {}, "both"),
        ("Hi.", {"instructions": "sleepy"}, "reference"),  # any other mode would read the style aloud
        ("Hi.", {"clone_mode": "continuation"}, "continuation"),
    ],
)
def test_a_stored_voice_is_its_clip(tts, ref_text, fields, mode):
    clip = recording(60_000, 44_100, channels=2)
    tts.voices.add("Narrator", clip, ref_text=ref_text)
    expected = hear(tts, ref_audio=clip, ref_text=ref_text, **fields | {"clone_mode": mode})
    assert np.array_equal(hear(tts, voice=" NARRATOR ", **fields), expected)
    assert np.array_equal(hear(tts, ref_audio=clip, ref_text=ref_text, voice="nobody", **fields), expected)
    tts.voices.remove("narrator")


def test_a_mode_that_a_voice_cannot_serve_is_refused(load):
    tts = load()
    tts.voices.add("narrator", recording())
    with pytest.raises(InvalidRequestError, match="stored without ref_text"):
        hear(tts, voice="narrator", clone_mode="both")
    with pytest.raises(InvalidRequestError, match="clone_mode needs ref_audio, or a stored voice"):
        hear(tts, clone_mode="reference")


def test_every_kind_of_voice_sounds_the_same_after_a_restart(load, designs):
    first = load()
    first.voices.add("recorded", recording(), ref_text="Hi.")
    first.design_voice("designed", "A calm old man")
    before = [hear(first, voice=name) for name in ("recorded", "designed", "alloy", "nova")]
    first.close()
    second = load()
    for name, samples in zip(("recorded", "designed", "alloy", "nova"), before, strict=True):
        assert np.array_equal(hear(second, voice=name), samples)
    assert designs == ["designed", "alloy", "nova"]
    assert min(relative_error(other, before[-1]) for other in [*before[:-1], hear(second)]) > 0.01


def test_a_change_by_another_process_shows_at_once(load):
    reader, writer = load(), load()
    for seed in (1, 2):
        writer.voices.add("narrator", recording(seed=seed))
        assert np.array_equal(hear(reader, voice="narrator"), hear(reader, ref_audio=recording(seed=seed)))
    writer.voices.remove("narrator")
    writer.voices.add("旁白", recording())
    with pytest.raises(
        InvalidRequestError, match=r"no voice 'narrator'. The voices are default, 旁白, alloy, .*verse\."
    ):
        hear(reader, voice="narrator")


def test_a_design_is_cut_at_ten_seconds_without_an_error(load, endless_standin):
    voice = load(endless_standin).design_voice("talker", "Never stops")
    assert (voice.type, voice.seconds, voice.description) == ("prompt", 9.92, "Never stops")
    assert voice.ref_text is None, "what was said before the cut is not known"


def test_a_design_skips_the_upload_limits_and_keeps_what_was_said(load, terse_standin):
    tts = load(terse_standin)
    voice = tts.design_voice("brief", "温柔的女声", seed=1)
    assert (voice.seconds, voice.ref_text[:2]) == (0.64, "你好")
    assert len(hear(tts, voice="brief", clone_mode="both")) == 2 * PATCH_SAMPLES
    assert tts.design_voice("japanese", "落ち着いた女性の声").ref_text[:5] == "Hello"
    assert tts.design_voice("brief", "Gentle", ref_text="**Hi** there.").ref_text == "Hi there."


@pytest.mark.parametrize(
    ("arguments", "param"),
    [
        ({"description": " "}, "description"),
        ({"description": "图" * 3000}, "description"),
        ({"ref_text": "---"}, "ref_text"),
    ],
)
def test_a_bad_design_names_its_argument(tts, arguments, param):
    with pytest.raises(InvalidRequestError, match=f"^{param}") as refusal:
        tts.design_voice("narrator", **{"description": "calm"} | arguments)
    assert refusal.value.param == param


def test_a_users_voice_wins_over_a_built_in_one(load):
    tts = load()
    built_in = hear(tts, voice="alloy")
    tts.voices.add("Alloy", recording())
    assert np.array_equal(hear(tts, voice="alloy"), hear(tts, ref_audio=recording()))
    tts.voices.remove("alloy")
    assert np.array_equal(hear(tts, voice="alloy"), built_in)


def test_a_damaged_voice_with_a_built_in_name_is_skipped_with_a_warning(load):
    tts = load()
    built_in = hear(tts, voice="alloy")
    tts.voices.add("alloy", recording())
    next(tts.voices.folder.glob("*.voice")).write_bytes(b"rot")
    assert np.array_equal(hear(tts, voice="alloy"), built_in)
    assert "damaged" in tts.stream(SpeechRequest("Hi.", voice="alloy")).warnings[0]


def test_requests_that_arrive_together_share_one_making(load, designs):
    async def rush(tts):
        request = SpeechRequest("Hello.", voice="onyx", max_new_tokens=1)
        impatient, *others = [asyncio.ensure_future(tts.aspeak(request)) for _ in range(4)]
        while not designs:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        impatient.cancel()
        return await asyncio.gather(*others)

    assert (len(asyncio.run(rush(load()))), designs) == (3, ["onyx"])


def test_between_processes_the_first_built_in_stored_wins(load, monkeypatch):
    slow = load()
    quick = load()
    heard = []

    async def overtaken(speak, name, description, seed):
        monkeypatch.setattr(resolver, "design", design)
        heard.append(await asyncio.to_thread(hear, quick, voice=name))
        return await design(speak, name, description, seed=seed + 1)  # as another device or dtype would differ

    monkeypatch.setattr(resolver, "design", overtaken)
    assert np.array_equal(hear(slow, voice="echo"), heard[0])


def test_built_in_voices_belong_to_their_weights(load, standin, terse_standin, tmp_path, designs):
    make_lora(tmp_path / "lora", standin)
    copy = shutil.copytree(standin, tmp_path / "renamed")
    for tts in (load(), load(copy), load(terse_standin), load(lora=tmp_path / "lora")):
        hear(tts, voice="sage")
    assert len(designs) == len(list((tmp_path / "voices/built-in").iterdir())) == 3


def test_a_damaged_built_in_is_made_again(load, tmp_path):
    before = hear(load(), voice="ash")
    (path,) = (tmp_path / "voices").rglob("*.voice")
    path.write_bytes(b"rot")
    assert np.array_equal(hear(load(), voice="ash"), before)
    assert path.stat().st_size > 1000


def test_built_in_voices_work_where_they_cannot_be_stored(load, tmp_path, caplog, designs):
    (tmp_path / "voices").mkdir()
    (tmp_path / "voices/built-in").touch()
    tts = load()
    assert np.array_equal(hear(tts, voice="coral"), hear(tts, voice="coral"))
    assert ("lasts only until a restart" in caplog.text, designs) == (True, ["coral"])


def test_on_piper_openais_names_are_its_one_voice(load):
    piper = load("piper")
    piper.voices.add("narrator", recording())
    for name in BUILT_IN:
        assert piper.speak(SpeechRequest("Hi.", voice=name)).warnings == ("voice is ignored: this model has one voice",)
    for use in (lambda: hear(piper, voice="narrator"), lambda: piper.design_voice("other", "calm")):
        with pytest.raises(InvalidRequestError, match="needs a model that can clone"):
            use()
