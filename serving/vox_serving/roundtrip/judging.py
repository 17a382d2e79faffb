"""Takes one case through the round trip."""

from functools import partial

from vox_serving.roundtrip.cases import Case
from vox_serving.roundtrip.errors import BrokenReplyError, RefusedError
from vox_serving.roundtrip.results import Result
from vox_serving.roundtrip.speaking import SpeechSource
from vox_tts.asr.flaws import without_pauses
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.verdict import judge
from vox_tts.audio.decoding import BadAudioError, Recording, decode
from vox_tts.text.language_guessing import language_by_script
from vox_tts.text.language_hints import hinted_language

_MAX_SECONDS = 3600


def try_case(
    case: Case, source: SpeechSource, recogniser: Recogniser, default_language: str | None, max_error_rate: float
) -> tuple[Result, Recording | None]:
    """Have the case spoken, hear it, and judge it. Return its result, and its speech if any came.

    `default_language` is for a case that names none, and whose script leaves it open.
    """
    text = case.spoken
    language = hinted_language(case.language) or language_by_script(text) or hinted_language(default_language)
    make_result = partial(Result, case.name, case.text, language or "unknown")

    try:
        recording = decode(source.speak(case), _MAX_SECONDS)
    except RefusedError as error:
        return make_result("skipped", (str(error),)), None
    except BrokenReplyError as error:
        return make_result("failed", (str(error),), broken=True), None
    except BadAudioError as error:
        return make_result("failed", (f"the reply {error}",), broken=True), None
    if language and not recogniser.knows(language):
        return make_result("skipped", (f"{recogniser.name} does not know the language {language}.",)), recording

    speech = without_pauses(recording, case.whole_text.all)
    (heard,) = recogniser.transcribe([speech], language)
    verdict = judge(text, heard, speech, language, max_error_rate=max_error_rate)
    result = make_result(
        "passed" if verdict.passed else "failed",
        verdict.problems,
        heard=heard,
        seconds=round(recording.seconds, 2),
        unit=verdict.score.unit,
        errors=verdict.score.errors,
        length=verdict.score.length,
        difference=verdict.score.difference,
    )
    return result, recording
