"""The server speaks of fields and headers. These say the same of the page's controls."""

import re
from collections.abc import Mapping

from vox_serving.client import StatusError
from vox_tts.errors import InvalidRequestError, VoxError

Labels = Mapping[str, str]  # what the page calls each field

LABELS: Labels = {
    "input": "the text",
    "instructions": "the style",
    "ref_audio": "the clip",
    "audio_sample": "the clip",
    "file": "the audio",
    "ref_text": "the transcript",
    "clone_mode": "the mode",
    "name": "the name",
    "seed": "Seed (under Advanced)",
    "cfg_value": "cfg (under Advanced)",
    "speed": "Speed (under Advanced)",
}
DESIGN_LABELS: Labels = {
    **LABELS,
    "instructions": "the description",
    "prompt": "the description",
    "ref_text": "the text",
}


class UserError(VoxError):
    """Something that the page needs before it can ask the server."""


def explain(error: VoxError, labels: Labels = LABELS) -> str:
    match error:
        case StatusError(status=401):
            return "The API key is missing or wrong. Enter this server's key at the top of the page."
        case StatusError(param=param) | InvalidRequestError(param=param) if param in labels:
            return reword(str(error), labels)
    return str(error)


def reword(words: str, labels: Labels = LABELS) -> str:
    """As a sentence. What is in quotes is the user's own, and what follows an article is no field."""
    fields = re.compile(rf"""(?<!\w)(?:'.*?'|".*?"|(?:[Tt]he|[Aa]n?) \w+|({"|".join(labels)})\b)""")
    words = fields.sub(lambda found: labels.get(found[1], found[0]), words)
    return re.sub(r"^(?!cfg)[a-z]", lambda first: first[0].upper(), words).removesuffix(".") + "."
