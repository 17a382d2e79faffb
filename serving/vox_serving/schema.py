"""The body of `POST /v1/audio/speech`, and its translation into the library's request."""

import base64
import json
import re
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator, model_validator

from vox_tts import InvalidRequestError, SpeechRequest
from vox_tts.request import CloneMode

PCM_SAMPLE_RATE = 24_000  # OpenAI's; clients play pcm at this rate whatever the headers say


class WireModel(BaseModel):
    """Unknown fields are ignored, and null means absent."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, body: Any) -> Any:
        return {key: value for key, value in body.items() if value is not None} if isinstance(body, dict) else body


class ExtraParams(WireModel):
    """Where vLLM-Omni's clients put the model's own settings."""

    cfg_value: float | None = None
    inference_timesteps: int | None = None


class SpeechBody(WireModel):
    """Types are checked here, and ranges by `SpeechRequest`."""

    input: str
    model: str | None = None
    voice: str = Field("default", validation_alias=AliasChoices("voice", "speaker"))
    instructions: str | None = None
    response_format: Literal["wav", "pcm"] = "wav"
    sample_rate: int | None = None
    speed: float = 1
    stream: bool | None = None
    stream_format: Literal["audio", "sse"] | None = None
    seed: int | None = None
    cfg_value: float | None = None
    inference_timesteps: int | None = None
    extra_params: ExtraParams = ExtraParams()
    max_new_tokens: int | None = None
    ref_audio: str | None = None
    ref_text: str | None = None
    clone_mode: CloneMode | None = None
    language: str | None = None
    normalize: bool = False
    verify: bool = False
    word_timestamps: bool = False

    @field_validator("voice", mode="before")
    @classmethod
    def _unwrap_voice(cls, voice: Any) -> Any:
        return voice.get("id") if isinstance(voice, dict) else voice

    @property
    def streamed(self) -> bool:
        if self.stream is False:
            return False
        return self.stream_format == "audio" or self.response_format == "pcm"

    @property
    def warnings(self) -> list[str]:
        unsupported = ("language", "normalize", "word_timestamps")
        return [f"{name} is ignored: it is not supported" for name in unsupported if getattr(self, name)]

    def to_request(self, timesteps: int | None) -> SpeechRequest:
        """`timesteps` is the engine's, which no request can change."""
        self._refuse_unsupported(timesteps)
        default_rate = PCM_SAMPLE_RATE if self.response_format == "pcm" else None
        return SpeechRequest(
            self.input,
            voice=self.voice,
            instructions=self.instructions,
            ref_audio=None if self.ref_audio is None else _decode_audio(self.ref_audio),
            ref_text=self.ref_text,
            clone_mode=self.clone_mode,
            seed=self.seed,
            cfg_value=self.extra_params.cfg_value if self.cfg_value is None else self.cfg_value,
            max_new_tokens=self.max_new_tokens,
            sample_rate=default_rate if self.sample_rate is None else self.sample_rate,
        )

    def _refuse_unsupported(self, timesteps: int | None) -> None:
        if self.speed != 1:
            raise InvalidRequestError("speed other than 1 is not supported.", "speed")
        if self.verify:
            raise InvalidRequestError("verify is not supported: this server has no recogniser.", "verify")
        if self.stream is not False and (self.stream_format or self.stream) in ("sse", True):
            raise InvalidRequestError(
                'Server-sent events are not supported. Send "stream_format": "audio".', "stream_format"
            )
        if {self.inference_timesteps, self.extra_params.inference_timesteps} - {None, timesteps}:
            current = "this model has none" if timesteps is None else f"it is {timesteps}"
            raise InvalidRequestError(
                f"inference_timesteps is set for the whole server, with --timesteps; {current}.",
                "inference_timesteps",
            )


def parse_body(raw: bytes) -> SpeechBody:
    """Read as JSON whatever the Content-Type says, since a bare `curl -d` calls it a form."""
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The body is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise InvalidRequestError("The body must be a JSON object.")
    try:
        return SpeechBody.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        param = ".".join(map(str, first["loc"]))
        problem = "is required" if first["type"] == "missing" else first["msg"].removeprefix("Input ")
        raise InvalidRequestError(f"{param} {problem}.", param) from error


def _decode_audio(text: str) -> bytes:
    """A `data:` URL or bare base64. Nothing that a client sends is ever opened as a URL or a path."""
    encoded = "".join(re.sub(r"^\s*data:.{0,200}?base64,", "", text).split())  # `base64` wraps its lines
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), altchars=b"-_", validate=True)
    except ValueError as error:
        raise InvalidRequestError(
            "ref_audio must be base64 or a data: URL that holds the audio itself. URLs and paths are not opened.",
            "ref_audio",
        ) from error
