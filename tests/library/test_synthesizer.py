import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from helpers.support import PATCH_SAMPLES, recording, relative_error
from vox_tts import InvalidRequestError, SpeechRequest

SHORT = {"seed": 0, "max_new_tokens": 2}


def test_speak_and_save(tts, tmp_path):
    speech = tts.speak("Hello world.")
    speech.save(tmp_path / "你好.wav")
    samples, rate = soundfile.read(tmp_path / "你好.wav", dtype="float32")
    assert rate == speech.sample_rate == 48_000
    np.testing.assert_allclose(samples, speech.samples, atol=1 / 32768)
    assert np.array_equal(tts.speak(SpeechRequest("Hello world.", seed=speech.seed)).samples, speech.samples)
    with pytest.raises(ValueError, match=r"\.wav"):
        speech.save(tmp_path / "speech.txt")


def test_saving_resamples_for_a_codec_that_needs_it(tts, tmp_path):
    tts.speak(SpeechRequest("Hello.", sample_rate=22_050, speed=0.5, **SHORT)).save(tmp_path / "speech.OPUS")
    assert soundfile.info(tmp_path / "speech.OPUS").duration == pytest.approx(0.64, abs=0.001)


def test_a_clip_can_be_a_path(tts, tmp_path):
    (clip := tmp_path / "clip.wav").write_bytes(recording())
    heard = [tts.speak(SpeechRequest("Hi.", ref_audio=source, **SHORT)) for source in (recording(), clip, str(clip))]
    assert all(np.array_equal(speech.samples, heard[0].samples) for speech in heard)
    with pytest.raises(InvalidRequestError, match=r"No such file.*gone\.wav"):
        tts.speak(SpeechRequest("Hi.", ref_audio=tmp_path / "gone.wav"))


def test_threads_tasks_and_notebooks_get_the_same_speech(tts):
    request = SpeechRequest("Hello.", sample_rate=16_000, **SHORT)

    async def speak():
        async with await tts.astream(request) as stream:
            streamed = np.concatenate([chunk async for chunk in stream])
        return [streamed, (await tts.aspeak(request)).samples, tts.speak(request).samples]  # blocking, in a loop

    with ThreadPoolExecutor(3) as threads:
        results = [speech.samples for speech in threads.map(tts.speak, [request] * 3)] + asyncio.run(speak())
    assert len(results[0]) == 2 * PATCH_SAMPLES // 3
    assert max(relative_error(samples, results[0]) for samples in results) < 1e-5


def test_importing_the_library_or_the_command_loads_no_torch():
    program = "import sys, vox_tts, vox_serving.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("turns", range(1, 5))
def test_a_read_that_is_cancelled_loses_no_audio(tts, turns):
    async def impatiently():
        async with await tts.astream(request, realtime=False) as stream:
            chunks = [await anext(stream)]  # so the rest has been made
            read = asyncio.ensure_future(anext(stream))
            for _ in range(turns):
                await asyncio.sleep(0)
            chunks += [] if read.cancel() else [read.result()]
            return chunks + [chunk async for chunk in stream]

    request = SpeechRequest("Hello world.", seed=0)
    assert np.array_equal(np.concatenate(asyncio.run(impatiently())), tts.speak(request).samples)
