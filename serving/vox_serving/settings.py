"""The server's settings. Each is a flag of `vox-tts serve` and a `VOX_TTS_*` variable; the flag wins."""

from dataclasses import fields
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from vox_tts.asr.extra import memory_reserve
from vox_tts.engine import DEFAULT_MODEL, EngineConfig, Kernels, Quantization
from vox_tts.errors import LoadError
from vox_tts.voices.loras import parse_loras, split_variable

Origin = Annotated[str, Field(pattern=r"^(\*|[a-z][a-z0-9+.-]*://[^/\s]+)$")]


class Settings(BaseSettings):
    """Every setting, with its limits. A field's description is its flag's help."""

    model_config = SettingsConfigDict(env_prefix="VOX_TTS_", env_ignore_empty=True, frozen=True)

    model: str = Field(
        default=DEFAULT_MODEL,
        min_length=1,
        description="a VoxCPM2 hub id or folder; piper or piper:NAME, a small CPU voice; or auto, which is "
        "VoxCPM2 on a GPU and piper without one",
    )
    lora: Annotated[list[Annotated[str, Field(min_length=1)]], NoDecode] = Field(
        default=[],
        description="a LoRA's FOLDER, for every request; or NAME=FOLDER, for those that name it, which may be repeated",
    )
    voices_dir: str | None = Field(
        default=None, min_length=1, description="the voice store (default: vox-tts/voices in your data directory)"
    )
    asr_model: str | None = Field(
        default=None,
        min_length=1,
        description="the Whisper that transcribes and verifies: a hub id or folder, or an openai-whisper name or .pt "
        "file (default: a multilingual one that suits the device)",
    )
    asr_device: str = Field(
        default="auto", description="Whisper's device; auto is the engine's if a Whisper fits there, and else the CPU"
    )
    device: str = Field(default="auto", description="auto, cpu, cuda, cuda:N or mps")
    dtype: str = Field(default="auto", description="auto, bfloat16 or float32")
    quantization: Quantization | None = Field(
        default=None, description="int8 keeps the language models' weights in 8 bits, which saves 1.6 GB"
    )
    timesteps: int = Field(default=10, ge=2, le=100, description="solver steps for each patch; fewer is rougher")
    kernels: Kernels = Field(
        default="auto", description="auto uses the fused GPU kernels where they pass a trial; fused insists; or plain"
    )
    enforce_eager: bool = Field(default=False, description="use no CUDA graphs, which is slower")
    host: str = Field(default="127.0.0.1", description="the address to listen on")
    port: int = Field(default=8000, ge=0, le=65535, description="0 picks a free port")
    compat: Literal["openai", "vllm-omni"] = Field(
        default="openai", description="whose defaults to use: openai or vllm-omni"
    )
    demo: bool = Field(default=False, description="also serve the demo page, at /demo")
    api_key: SecretStr | None = Field(default=None, min_length=1, description="the key that clients must send")
    cors_origin: Annotated[list[Origin], NoDecode] = Field(
        default=[], description="a web origin that may call the server, or *; repeat it, or use commas"
    )
    max_streams: int | None = Field(
        default=None, ge=1, description="segments spoken at once (default: what the device has room and speed for)"
    )
    max_queue: int = Field(default=64, ge=0, description="requests that may wait for a stream")
    unload_after: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="seconds without work after which the model and Whisper each give their memory back",
    )
    replicas: int = Field(default=1, ge=1, description="engines behind the port, each with a GPU of its own; uses Ray")
    ray_address: str | None = Field(
        default=None,
        pattern=r"^(auto|[^/\s]+:\d{1,5})$",
        description="run the replicas on this Ray cluster: HOST:PORT or auto (default: a private Ray on this machine)",
    )
    keyless: bool = Field(default=False, description="let the replicas on a Ray cluster serve without an API key")
    max_input_chars: int = Field(default=20_000, ge=1, description="the longest text that a request may hold")
    inline_style: bool | None = Field(
        default=None,
        description="take every leading (...) for a style, or none (default: those that describe a voice or a manner)",
    )
    pronunciations: str | None = Field(
        default=None, min_length=1, description="a file with lines of word = replacement, for every text"
    )
    stall_timeout: float = Field(
        default=300, gt=0, le=86_400, description="seconds to wait for a client that stops sending or reading"
    )
    idle_timeout: float = Field(
        default=300, gt=0, le=86_400, description="seconds after which a WebSocket with nothing to do is closed"
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = Field(
        default="info", description="debug, info, warning or error; debug adds health and metrics polls"
    )
    log_format: Literal["text", "json"] = Field(default="text", description="text, or json for an object a line")
    drain_timeout: int = Field(default=30, ge=0, description="seconds that open requests get to finish on SIGTERM")

    @property
    def engine_config(self) -> EngineConfig:
        """The settings that the engine takes, which have the same names there."""
        names = {field.name for field in fields(EngineConfig)}
        loras = parse_loras(self.lora, self.model)
        same = self.model_dump(include=names - {"lora"})
        return EngineConfig(
            **same, lora=loras.common, named_loras=loras.named, reserve=memory_reserve(), owns_process=True
        )

    @field_validator("lora", mode="before")
    @classmethod
    def _split_loras(cls, value: str | list[str]) -> list[str]:
        return split_variable(value) if isinstance(value, str) else value

    @field_validator("lora")
    @classmethod
    def _check_loras(cls, values: list[str], earlier: ValidationInfo) -> list[str]:
        """Refuse bad names as a wrong flag, before anything listens or is loaded."""
        try:
            parse_loras(values, earlier.data.get("model", DEFAULT_MODEL))
        except LoadError as error:
            raise ValueError(str(error)) from error
        return values

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Ignore VOX_TTS_PORT=tcp://10.0.0.1:8000, which Kubernetes sets once a Service is named vox-tts."""
        if str(port).startswith("tcp://"):
            return cls.model_fields["port"].default
        return port

    @field_validator("api_key", mode="before")
    @classmethod
    def _strip_key(cls, key: str | None) -> str | None:
        """Strip the key: one that was read from a file ends in a newline, which no header can carry."""
        return key and key.strip()

    @field_validator("cors_origin", mode="before")
    @classmethod
    def _split_origins(cls, value: str | list[str]) -> list[str]:
        """Split origins at commas, and write them as browsers do: in lower case, with no slash at the end."""
        if not isinstance(value, str):
            value = ",".join(value)
        origins = [origin.strip() for origin in value.split(",")]
        return [origin.rstrip("/").lower() for origin in origins if origin]
