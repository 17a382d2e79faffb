"""The JSON that the speech routes take and give. Types are checked here, and ranges by `SpeechRequest`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from vox_tts.audio.encoding import FormatName
from vox_tts.engine import PATCH_SECONDS
from vox_tts.request import MAX_SEED, CloneMode, SpeechRequest

MAX_BATCH_ITEMS = 32


def about(description: str, example: object, **limits: Any) -> Any:
    """For `/docs`. The limits are shown there, and enforced by the library with its own messages."""
    return Field(description=description, examples=[example], json_schema_extra=limits)


def _require_file(value: object) -> object:
    if not isinstance(value, bytes):
        raise ValueError("it must be a file in a multipart form. With curl, put an @ before its path")
    return value


Upload = Annotated[bytes, BeforeValidator(_require_file), WithJsonSchema({"type": "string", "format": "binary"})]


class WireModel(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, body: Any) -> Any:
        """Null means absent."""
        return {key: value for key, value in body.items() if value is not None} if isinstance(body, dict) else body


class ExtraParams(WireModel):
    cfg_value: Annotated[float | None, about("As at the top level, which wins.", 2.0)] = None
    inference_timesteps: Annotated[int | None, about("As at the top level.", 10)] = None


class OptionsBody(WireModel):
    model: Annotated[str | None, about("Any string. `x-model` in the reply names what spoke.", "voxcpm2")] = None
    voice: Annotated[
        str, about('A name from `/v1/audio/voices`, in any letter case, or `{"id": name}`. Also `speaker`.', "default")
    ] = "default"
    instructions: Annotated[str | None, about("A description of the voice or its manner.", "A calm old man")] = None
    response_format: Annotated[
        FormatName | None, about("mp3 by default. opus is Ogg, aac ADTS, and pcm 16-bit little-endian mono.", "wav")
    ] = None
    sample_rate: Annotated[
        int | None,
        about(
            "In Hz, as the codec allows. By default 24,000 for pcm, else the model's.",
            24_000,
            minimum=8_000,
            maximum=48_000,
        ),
    ] = None
    speed: Annotated[float, about("The pitch is kept.", 1.25, minimum=0.25, maximum=4)] = 1
    stream_format: Annotated[
        Literal["audio", "sse"] | None,
        about(
            "`audio` streams the file's bytes; `sse` sends them in events. By default wav and flac come whole.", "audio"
        ),
    ] = None
    stream: Annotated[bool | None, about("Without `stream_format`: true means `sse`, and false whole.", False)] = None
    seed: Annotated[
        int | None, about("Random by default, and returned in `x-seed`.", 7, minimum=0, maximum=MAX_SEED)
    ] = None
    cfg_value: Annotated[float | None, about("The strength of guidance; 2 by default.", 2.0, minimum=0, maximum=10)] = (
        None
    )
    inference_timesteps: Annotated[int | None, about("Refused unless it is the server's `--timesteps`.", 10)] = None
    extra_params: Annotated[
        ExtraParams, about("Where vLLM-Omni's clients put the model's settings.", {"cfg_value": 2.0})
    ] = ExtraParams()
    max_new_tokens: Annotated[
        int | None, about("Cut the whole speech after this many 160 ms patches.", 50, minimum=1)
    ] = None
    ref_audio: Annotated[
        str | None,
        about("A clip to clone, 1 to 60 s and up to 25 MB, as base64 or a `data:` URL.", "data:audio/wav;base64,UklG…"),
    ] = None
    ref_text: Annotated[
        str | None, about("What is said in `ref_audio`, or `auto` for Whisper's transcript.", "Good morning.")
    ] = None
    clone_mode: Annotated[
        CloneMode | None, about("By default `both` with a transcript and no style, else `reference`.", "reference")
    ] = None
    language: Annotated[str | None, about("A hint for `normalize` and `verify`; the model needs none.", "zh")] = None
    normalize: Annotated[bool, about("Spell out numbers and dates, in Chinese and English.", False)] = False
    word_timestamps: Annotated[bool, about("Not supported; true gets a warning.", False)] = False
    verify: Annotated[bool, about("Have Whisper check each segment before it is sent.", False)] = False

    @model_validator(mode="before")
    @classmethod
    def _resolve_voice(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        voice = body.get("speaker") if body.get("voice") is None else body["voice"]
        return body if voice is None else body | {"voice": voice.get("id", voice) if isinstance(voice, dict) else voice}

    @model_validator(mode="after")
    def _lift_cfg(self) -> Self:
        """So that an item's own value beats its batch's, wherever each was written."""
        if self.cfg_value is None and self.extra_params.cfg_value is not None:
            self.cfg_value = self.extra_params.cfg_value
        return self

    @field_validator("response_format", mode="before")
    @classmethod
    def _fold_case(cls, name: Any) -> Any:
        return name.strip().lower() if isinstance(name, str) else name


class SpeechBody(OptionsBody):
    """Unknown fields are ignored, and null means absent."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"model": "voxcpm2", "voice": "default", "input": "Good evening."},
                {"input": "你好，世界。", "instructions": "温柔的女声", "seed": 7, "response_format": "wav"},
            ]
        }
    )

    input: Annotated[
        str, about("Text or Markdown; 20,000 characters by default. A leading `(description)` is a style.", "Hello.")
    ]


class BatchBody(OptionsBody):
    """Every field but `items` is a default for the items."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"response_format": "wav", "items": [{"input": "One."}, {"input": "Two."}]}]}
    )

    items: Annotated[list[SpeechBody], about("Each is answered whole.", [{"input": "Hello."}])] = Field(
        min_length=1, max_length=MAX_BATCH_ITEMS
    )

    def merged_items(self) -> list[SpeechBody]:
        defaults = {name: getattr(self, name) for name in self.model_fields_set - {"items"}}
        return [
            item.model_copy(
                update={name: value for name, value in defaults.items() if name not in item.model_fields_set}
            )
            for item in self.items
        ]


class Usage(BaseModel):
    input_tokens: int = Field(description="Characters of input.")
    output_tokens: int = Field(description="Patches of 160 ms, at normal speed.")
    total_tokens: int

    @classmethod
    def of(cls, request: SpeechRequest, audio_seconds: float) -> Self:
        characters, patches = len(request.input), round(audio_seconds * request.speed / PATCH_SECONDS)
        return cls(input_tokens=characters, output_tokens=patches, total_tokens=characters + patches)


class BatchResult(BaseModel):
    index: int
    status: Literal["success", "error"]
    audio_data: str | None = Field(default=None, description="The file, in base64.")
    media_type: str | None = None
    sample_rate: int | None = None
    seed: int | None = None
    warnings: list[str] | None = None
    usage: Usage | None = None
    error: str | None = None


class BatchReply(BaseModel):
    id: str
    total: int
    succeeded: int
    failed: int
    results: list[BatchResult]
