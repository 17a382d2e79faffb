import pytest

from helpers.wire import http
from long_text import LAST_SENTENCE, markdown
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.decoding import decode


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_whisper_reads_back_twenty_thousand_characters_of_markdown(piper_server):
    import jiwer
    from transformers.models.whisper.english_normalizer import BasicTextNormalizer

    source, words = markdown(20_000)
    reply = http.post(f"{piper_server.url}/v1/audio/speech", json={"input": source})
    (heard,) = Recogniser("openai/whisper-base").transcribe([speech := decode(reply.content)], "en")
    normalize = BasicTextNormalizer()
    expected, actual, last = (normalize(text).split() for text in (words, heard, LAST_SENTENCE))
    error_rate = jiwer.wer(" ".join(expected), " ".join(actual))
    print(f"{len(source):,} characters, {len(expected):,} words, {speech.seconds:.0f} s: {error_rate:.1%} word errors")
    assert error_rate < 0.08
    assert jiwer.wer(" ".join(last), " ".join(actual[-len(last) :])) < 0.2
