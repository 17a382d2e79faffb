"""The server's settings. Each is a flag of `vox-tts serve` and a `VOX_TTS_*` variable; the flag wins."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from vox_tts.loading import DEFAULT_MODEL


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="VOX_TTS_", env_ignore_empty=True, frozen=True)

    model: str = Field(
        DEFAULT_MODEL,
        min_length=1,
        description="a VoxCPM2 hub id or folder; piper or piper:NAME, a small CPU voice; or auto, which is "
        "VoxCPM2 on a GPU and piper without one",
    )
    device: str = Field("auto", description="auto, cpu, cuda, cuda:N or mps")
    dtype: str = Field("auto", description="auto, bfloat16 or float32")
    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="0 picks a free port")
    max_streams: int | None = Field(
        None, ge=1, description="requests spoken at once (default: 16 on CUDA, 2 with piper, else 4)"
    )
    max_queue: int = Field(64, ge=0, description="requests that may wait for a stream")
    timesteps: int = Field(10, ge=2, le=100, description="solver steps for each patch; fewer is faster and rougher")
