"""The JSON that the speech routes take and give. Types are checked here, and ranges by the library."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from vox_tts.audio.encoding import FormatName
from vox_tts.engine import PATCH_SECONDS
from vox_tts.request import MAX_SEED, MIN_SEED, CloneMode, SpeechRequest

MAX_BATCH_ITEMS = 32

_MOST_NAMED = 20  # unknown fields in warnings, which must fit a header


def about(description: str, example: object, **limits: Any) -> Any:
    """Describe a field for `/docs`. The limits are only shown there: the library enforces them, in its own words."""
    return Field(description=description, examples=[example], json_schema_extra=limits)


def _require_file(value: object) -> object:
    if not isinstance(value, bytes):
        raise ValueError("it must be a file in a multipart form. With curl, put an @ before its path")
    return value


Upload = Annotated[bytes, BeforeValidator(_require_file), WithJsonSchema({"type": "string", "format": "binary"})]


class WireModel(BaseModel):
    """A JSON object from a client, in which null means absent.

    Unknown fields are ignored, as OpenAI's clients need, but never in silence.
    """

    _unknown: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="wrap")
    @classmethod
    def _note_unknown(cls, body: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(body, dict):
            return validate(body)
        given = {name: value for name, value in body.items() if value is not None}
        given = cls._tidy(given)
        model = validate(given)
        known = cls.model_fields
        unknown = (name for name in given if name not in known)
        model._unknown = tuple(islice(unknown, _MOST_NAMED))
        return model

    @classmethod
    def _tidy(cls, body: dict[str, Any]) -> dict[str, Any]:
        """Bring other spellings of fields to this model's own, before validation. Subclasses override it."""
        return body

    def unknown_warnings(self) -> tuple[str, ...]:
        """Return a warning for each unknown field, in this object or in one inside it."""
        distinct = list(dict.fromkeys(self._unknown_paths()))
        return tuple(f"{path} is ignored: it is not supported" for path in distinct[:_MOST_NAMED])

    def _unknown_paths(self) -> Iterator[str]:
        """Yield the unknown fields' dotted paths, cut short and in printable ASCII, so that they fit a header."""
        for name in self._unknown:
            yield re.sub(r"[^!-~]", "?", name[:40])
        for name, value in vars(self).items():
            parts = value if isinstance(value, list) else [value]
            for part in parts:
                if isinstance(part, WireModel):
                    for path in part._unknown_paths():
                        yield f"{name}.{path}"


class VoiceReference(WireModel):
    """A clip to clone, as vLLM-Omni's clients send it."""

    audio_path: Annotated[
        str, about("As `ref_audio`: the clip itself, and never a path.", "data:audio/wav;base64,UklG…")
    ]
    text: Annotated[str, about("As `ref_text`.", "Good morning.")] = ""


class ExtraParams(WireModel):
    """The model's settings, as vLLM-Omni's clients send them."""

    cfg_value: Annotated[float | None, about("As at the top level, which wins.", 2.0)] = None
    inference_timesteps: Annotated[int | None, about("As at the top level.", 10)] = None


class OptionsBody(WireModel):
    """Every field but the text: what a request, a batch and a live session have in common."""

    model: Annotated[
        str | None,
        about("A LoRA's name; any other string means the base model. `x-model` says which spoke.", "voxcpm2"),
    ] = None
    voice: Annotated[
        str, about('A name from `/v1/audio/voices`, in any letter case, or `{"id": name}`. Also `speaker`.', "default")
    ] = "default"
    instructions: Annotated[str | None, about("A description of the voice or its manner.", "A calm old man")] = None
    response_format: Annotated[
        FormatName | None,
        about("mp3 by default. opus is Ogg, aac ADTS, pcm 16-bit little-endian, and mulaw and alaw G.711.", "wav"),
    ] = None
    sample_rate: Annotated[
        int | None,
        about(
            "In Hz, as the codec allows. By default 24,000 for pcm, 8,000 for G.711, else the model's.",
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
        int | None, about("Random by default, and returned in `x-seed`.", 7, minimum=MIN_SEED, maximum=MAX_SEED)
    ] = None
    cfg_value: Annotated[
        float | None,
        about("The strength of guidance; 2 by default.", 2.0, minimum=0, maximum=10),
    ] = None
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
    references: Annotated[
        list[VoiceReference], about("vLLM-Omni's other way to send `ref_audio` and `ref_text`.", [], maxItems=1)
    ] = []
    clone_mode: Annotated[
        CloneMode | None, about("By default `both` with a transcript and no style, else `reference`.", "reference")
    ] = None
    language: Annotated[str | None, about("A hint for Whisper and `normalize`; the model needs none.", "zh")] = None
    normalize: Annotated[bool, about("Spell out numbers and dates, in Chinese and English.", False)] = False
    word_timestamps: Annotated[bool, about("When each word is said. Not with streamed bytes.", False)] = False
    verify: Annotated[bool, about("Have Whisper check each segment before it is sent.", False)] = False
    inline_style: Annotated[
        bool | None, about("Whether a leading `(…)` is a style. By default, if it describes a voice or a manner.", True)
    ] = None
    pronunciations: Annotated[
        dict[str, str] | None, about("Whole words or phrases, and what to say for each.", {"SQL": "sequel"})
    ] = None

    @classmethod
    def _tidy(cls, body: dict[str, Any]) -> dict[str, Any]:
        body = {name: value for name, value in body.items() if not _is_blank_clip_field(name, value)}
        if "voice" not in body and "speaker" in body:
            body["voice"] = body.pop("speaker")
        voice = body.get("voice")
        if isinstance(voice, dict):
            body["voice"] = voice.get("id", voice)
        return body

    @field_validator("references", mode="before")
    @classmethod
    def _one_reference(cls, references: Any) -> Any:
        if isinstance(references, list) and len(references) > 1:
            raise ValueError("a voice is cloned from one clip, so it may hold only one")
        return references

    @model_validator(mode="after")
    def _lift_reference(self) -> Self:
        """Copy the entry of `references` to `ref_audio` and `ref_text`."""
        for reference in self.references:  # at most one
            lifted = {"ref_audio": reference.audio_path, "ref_text": reference.text}
            for name, value in lifted.items():
                if _is_blank_clip_field(name, value):
                    continue
                if getattr(self, name) not in (None, value):
                    raise ValueError(f"references and {name} differ. Send only one of them")
                setattr(self, name, value)
        return self

    @model_validator(mode="after")
    def _lift_cfg(self) -> Self:
        """Copy `extra_params.cfg_value` up, so that an item's value beats its batch's, wherever each was written."""
        if self.cfg_value is None and self.extra_params.cfg_value is not None:
            self.cfg_value = self.extra_params.cfg_value
        return self

    @field_validator("response_format", mode="before")
    @classmethod
    def _fold_case(cls, name: Any) -> Any:
        if isinstance(name, str):
            return name.strip().lower()
        return name


def _is_blank_clip_field(name: str, value: object) -> bool:
    """Whether this is a clip's field with nothing in it. Front ends send their empty boxes too."""
    return name in ("ref_audio", "ref_text") and isinstance(value, str) and (not value or value.isspace())


class SpeechBody(OptionsBody):
    """A request for speech. Unknown fields get a warning, and null means absent."""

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
    """Several requests for speech. Every field but `items` is a default for the items."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"response_format": "wav", "items": [{"input": "One."}, {"input": "Two."}]}]}
    )

    items: Annotated[list[SpeechBody], about("Each is answered whole.", [{"input": "Hello."}])] = Field(
        min_length=1, max_length=MAX_BATCH_ITEMS
    )

    def merged_items(self) -> list[SpeechBody]:
        """Return the items, each with the batch's values for the fields that it lacks."""
        return [self._with_defaults(item) for item in self.items]

    def _with_defaults(self, item: SpeechBody) -> SpeechBody:
        inherited = self.model_fields_set - item.model_fields_set - {"items"}
        merged = item.model_copy(update={name: getattr(self, name) for name in inherited})
        merged._unknown += self._unknown
        return merged


class Usage(BaseModel):
    """What a request took, under OpenAI's names."""

    input_tokens: int = Field(description="Characters of input.")
    output_tokens: int = Field(description="Patches of 160 ms, at normal speed.")
    total_tokens: int

    @classmethod
    def of(cls, request: SpeechRequest, audio_seconds: float) -> Self:
        characters = len(request.input)
        patches = round(audio_seconds * request.speed / PATCH_SECONDS)
        return cls(input_tokens=characters, output_tokens=patches, total_tokens=characters + patches)


class TimedWord(BaseModel):
    word: str
    start_ms: int
    end_ms: int


class BatchResult(BaseModel):
    """One item's speech, or its error."""

    index: int
    status: Literal["success", "error"]
    audio_data: str | None = Field(default=None, description="The file, in base64.")
    model: str | None = Field(default=None, description="What spoke, as in `x-model`.")
    media_type: str | None = None
    sample_rate: int | None = None
    seed: int | None = None
    warnings: list[str] | None = None
    words: list[TimedWord] | None = None
    usage: Usage | None = None
    error: str | None = None


class BatchReply(BaseModel):
    id: str
    total: int
    succeeded: int
    failed: int
    results: list[BatchResult]
