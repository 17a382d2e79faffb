"""From a request's body to what to say and how to deliver it, with every default filled in."""

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace

from vox_serving.protocol.delivery import Delivery, Mode
from vox_serving.protocol.schema import OptionsBody, SpeechBody
from vox_serving.settings import Settings
from vox_tts import InvalidRequestError, SpeechRequest
from vox_tts.audio.clips import HashedFile
from vox_tts.audio.encoding import FORMATS, Format
from vox_tts.engine import EngineInfo
from vox_tts.request import MIN_SPEED, SpeechOptions

OPENAI_PCM_RATE = 24_000  # clients play pcm at this rate, whatever the headers say

_DATA_URL_PREFIX = re.compile(r"^\s*data:.{0,200}?base64,")

Clips = Mapping[str, bytes | None]  # the file in each `ref_audio`; None where that is not base64


def parse_request(
    body: SpeechBody, settings: Settings, engine: EngineInfo, can_abort: bool = True, clips: Clips | None = None
) -> tuple[SpeechRequest, Delivery]:
    """Return the request that a body makes, and how its speech is to be sent.

    `can_abort` is false over HTTP/1.0, where a stream that is cut off ends exactly like a finished one.
    """
    check_length("input", len(body.input), settings)
    options, delivery = parse_options(body, settings, engine, clips)
    if delivery.mode == "audio" and not can_abort:
        warning = "the reply is whole: streaming needs HTTP/1.1"
        delivery = replace(delivery, mode="whole", warnings=(*delivery.warnings, warning))
    if delivery.mode == "audio" and options.word_timestamps:
        warning = (
            "word_timestamps is ignored: streamed bytes have no place for it. Send stream_format sse, or stream false"
        )
        options = replace(options, word_timestamps=False)
        delivery = replace(delivery, warnings=(*delivery.warnings, warning))
    request = SpeechRequest(body.input, **vars(options))
    if delivery.mode == "whole":
        check_whole_length("input", [(body.input, body.speed)], settings)
    return request, delivery


def parse_options(
    body: OptionsBody, settings: Settings, engine: EngineInfo, clips: Clips | None = None
) -> tuple[SpeechOptions, Delivery]:
    """Return a body's options, each from the field of its name, and how the speech is to be sent.

    Bodies that may share a clip pass their `decode_clips`.
    """
    _check_limits(body, settings, engine)
    vllm_omni = settings.compat == "vllm-omni"
    default_format = "wav" if vllm_omni else "mp3"
    format = FORMATS[body.response_format or default_format]
    values = {field.name: getattr(body, field.name) for field in fields(SpeechOptions)}
    values["sample_rate"] = _sample_rate(body, format, engine, vllm_omni)
    if body.inline_style is None:
        values["inline_style"] = settings.inline_style
    if body.ref_audio is not None:
        clips = clips or decode_clips([body])
        values["ref_audio"] = _require_file(clips[body.ref_audio])
    options = SpeechOptions(**values)
    whole_by_default = vllm_omni or format.name in ("wav", "flac")  # these two have the length in their header
    return options, Delivery(format, _mode(body, whole_by_default), _warnings(body))


def decode_clips(bodies: Iterable[OptionsBody]) -> Clips:
    """Decode the base64 of each `ref_audio`, once however many of the bodies have it."""
    distinct = {body.ref_audio for body in bodies if body.ref_audio is not None}
    return {text: decode_base64(text) for text in distinct}


def check_length(param: str, characters: int, settings: Settings) -> None:
    """Refuse a field that is longer than --max-input-chars."""
    if characters > settings.max_input_chars:
        raise InvalidRequestError(
            f"{param} has {characters:,} characters; the limit is {settings.max_input_chars:,} (--max-input-chars).",
            param,
        )


def check_whole_length(param: str, texts_and_speeds: list[tuple[str, float]], settings: Settings) -> None:
    """Refuse text that is too long for a whole reply. That is held until it is sent, so slow speech counts for more.

    A speed that is out of range is left for the library to refuse.
    """
    weight = sum(len(text) / min(speed, 1) for text, speed in texts_and_speeds if speed >= MIN_SPEED)
    if weight > settings.max_input_chars:
        raise InvalidRequestError(
            f"{param} is too long to send whole at this speed: the limit is {settings.max_input_chars:,} "
            "characters times the speed. Stream it instead.",
            param,
        )


def _check_limits(body: OptionsBody, settings: Settings, engine: EngineInfo) -> None:
    """Refuse what this server can't take: overlong fields, and timesteps other than its own."""
    for name in ("instructions", "ref_text", "voice", "language"):
        check_length(name, len(getattr(body, name) or ""), settings)
    for timesteps in (body.inference_timesteps, body.extra_params.inference_timesteps):
        if timesteps not in (None, engine.timesteps):
            current = "this model has none" if engine.timesteps is None else f"it is {engine.timesteps}"
            raise InvalidRequestError(
                f"inference_timesteps is set for the whole server, with --timesteps; {current}.", "inference_timesteps"
            )


def _sample_rate(body: OptionsBody, format: Format, engine: EngineInfo, vllm_omni: bool) -> int:
    if body.sample_rate is not None:
        format.check_rate(body.sample_rate)
        return body.sample_rate
    if format.name == "pcm" and not vllm_omni:
        return OPENAI_PCM_RATE
    return format.rate_for(engine.sample_rate)


def _mode(body: OptionsBody, whole_by_default: bool) -> Mode:
    if body.stream_format:
        return body.stream_format
    if body.stream:
        return "sse"
    if body.stream is False or whole_by_default:
        return "whole"
    return "audio"


def _warnings(body: OptionsBody) -> tuple[str, ...]:
    warnings = body.unknown_warnings()
    if body.stream_format and body.stream is False:
        return ("stream is ignored: stream_format wins", *warnings)
    return warnings


def decode_base64(text: str) -> HashedFile | None:
    """Return the file in a `data:` URL or in bare base64, or None if the text is neither.

    Nothing that a client sends is ever opened as a URL or a path.
    """
    encoded = _DATA_URL_PREFIX.sub("", text)
    encoded = "".join(encoded.split())  # `base64` wraps its lines
    padding = "=" * (-len(encoded) % 4)
    try:
        return HashedFile(base64.b64decode(encoded + padding, altchars=b"-_", validate=True))
    except ValueError:
        return None


def _require_file(file: bytes | None) -> bytes:
    if file is None:
        raise InvalidRequestError(
            "ref_audio must be base64 or a data: URL that holds the audio itself. URLs and paths are not opened.",
            "ref_audio",
        )
    return file
