"""`ref_text: "auto"`, which has the recogniser say what is spoken in a clip."""

from vox_tts.errors import InvalidRequestError


def is_auto(ref_text: str | None) -> bool:
    return (ref_text or "").strip() == "auto"


def require_words(heard: str) -> str:
    if not any(map(str.isalnum, heard)):
        raise InvalidRequestError(
            "ref_text is auto, but no words were heard in the clip. Write them in ref_text, or leave it out.",
            "ref_text",
        )
    return heard
