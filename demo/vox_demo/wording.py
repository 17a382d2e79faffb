"""Rewords the server's messages, which speak of a request's fields, so that they name the page's controls."""

import re
from collections.abc import Mapping
from typing import Literal

from vox_serving.client import NoAnswerError, StatusError
from vox_tts.errors import InvalidRequestError, VoxError

Labels = Mapping[str, str]  # what the page calls each field
Cause = Literal["key", "server", "form"]  # what must change for an error to go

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
    "normalize": "Normalize (under Advanced)",
}
DESIGN_LABELS: Labels = {
    **LABELS,
    "instructions": "the description",
    "prompt": "the description",
    "ref_text": "the text",
}

_QUOTE = r"""(?:'.*?'|".*?")"""
_ARTICLE_AND_WORD = r"(?:[Tt]he|[Aa]n?) \w+"


class UserError(VoxError):
    """The user has left out something that the page needs before it can ask the server."""


def explain(error: VoxError, labels: Labels = LABELS) -> str:
    """Return the error's message, as the page shows it."""
    match error:
        case StatusError(status=401):
            return "The API key is missing or wrong. Enter this server's key at the top of the page."
        case StatusError(param=param) | InvalidRequestError(param=param) if param in labels:
            return reword(str(error), labels)
    return str(error)


def cause_of(error: VoxError) -> Cause:
    match error:
        case StatusError(status=401):
            return "key"
        case NoAnswerError():
            return "server"
        case StatusError(status=503) if "loading" in str(error):  # after other 503s it may say at once that it is ready
            return "server"
    return "form"


def reword(message: str, labels: Labels = LABELS) -> str:
    """Return the message as a sentence, with each field's label in place of its name."""
    field = "|".join(labels)
    # The first two are matched only to be skipped: a quote is the user's own, and what follows an article is no field.
    # Nor is a word beside a hyphen, as in a flag's name.
    pattern = rf"(?<![\w-])(?:{_QUOTE}|{_ARTICLE_AND_WORD}|(?P<field>{field})(?![\w-]))"
    message = re.sub(pattern, lambda match: labels.get(match["field"], match[0]), message)
    if re.match("[a-z]", message) and not message.startswith("cfg"):
        message = message[0].upper() + message[1:]
    return message.removesuffix(".") + "."
