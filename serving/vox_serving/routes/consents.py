"""OpenAI's `/v1/audio/voice_consents`, which its SDK calls before it makes a voice."""

from fastapi import APIRouter

from vox_tts import InvalidRequestError

router = APIRouter()


@router.api_route("/v1/audio/voice_consents{rest:path}", methods=["GET", "POST", "DELETE"], include_in_schema=False)
async def refuse_consents() -> None:
    """Refuse every such call. To accept a consent would say that its recording is kept, or checked."""
    raise InvalidRequestError(
        "voice_consents is not supported: this server keeps no recordings of consent. Skip this call, and pass any "
        "note as consent to POST /v1/audio/voices (audio.voices.create in OpenAI's SDK), which stores it."
    )
