"""The server's voices, and what saving or deleting one would cost."""

from dataclasses import dataclass
from typing import Any, Self

from vox_demo.wording import UserError
from vox_tts.request import DEFAULT_VOICE
from vox_tts.voices.design import BUILT_IN
from vox_tts.voices.voice import check_name, key_of


@dataclass(frozen=True)
class Voices:
    """The names of a server's voices, and the details of the stored ones."""

    names: list[str]  # all that can speak
    stored: list[dict[str, Any]]

    @classmethod
    def from_listing(cls, listed: dict[str, Any]) -> Self:
        """Read the reply of `GET /v1/audio/voices`."""
        names = [voice if isinstance(voice, str) else voice["id"] for voice in listed["voices"]]
        return cls(names, listed["uploaded_voices"])

    @property
    def stored_names(self) -> list[str]:
        return [voice["name"] for voice in self.stored]

    def can_speak(self, name: str) -> bool:
        return _find(name, self.names) is not None

    def is_lora(self, name: str) -> bool:
        """Whether a name speaks, though it is neither stored nor built in."""
        others = [DEFAULT_VOICE, *BUILT_IN, *self.stored_names]
        return self.can_speak(name) and _find(name, others) is None

    def question_before_saving(self, name: str) -> str:
        """Return what to ask the user, which is empty if the name is free."""
        name = check_name(name)
        stored = _find(name, self.stored_names)
        if stored:
            return f"There is already a voice called {stored}. Replace it? That can't be undone."
        if self.is_lora(name):
            return f"{name} is a LoRA. Your voice would become its clip, for every client. Save it anyway?"
        built_in = _find(name, self.names)
        if built_in:
            return f"{built_in} is a built-in voice. Yours would speak in its place, for every client. Save it anyway?"
        return ""

    def question_before_deleting(self, name: str) -> str:
        """Return what to ask the user, or raise `UserError` if no such voice is stored."""
        stored = _find(name, self.stored_names)
        if stored:
            return f"Delete the voice {stored}? That can't be undone."
        if self.is_lora(name):
            raise UserError(f"{name} is a LoRA that the server was started with, and can't be deleted here.")
        if self.can_speak(name):
            raise UserError(f"{name} is built in, and can't be deleted.")
        raise UserError(f"There is no voice called {name}.")


def _find(name: str, names: list[str]) -> str | None:
    """Return the one of `names` that the server would take `name` for."""
    key = key_of(name)
    return next((other for other in names if key_of(other) == key), None)
