"""The server's voices, and what saving or deleting one would cost."""

from dataclasses import dataclass
from typing import Any, Self

from vox_demo.wording import UserError
from vox_tts.voices.voice import check_name, key_of


@dataclass(frozen=True)
class Voices:
    names: list[str]  # all that can speak
    stored: list[dict[str, Any]]

    @classmethod
    def of(cls, listed: dict[str, Any]) -> Self:
        names = [voice if isinstance(voice, str) else voice["id"] for voice in listed["voices"]]
        return cls(names, listed["uploaded_voices"])

    @property
    def stored_names(self) -> list[str]:
        return [voice["name"] for voice in self.stored]

    def can_speak(self, name: str) -> bool:
        return _find(name, self.names) is not None

    def before_saving(self, name: str) -> str:
        """What to ask first; empty if the name is free."""
        name = check_name(name)
        if taken := _find(name, self.stored_names):
            return f"There is already a voice called {taken}. Replace it? That can't be undone."
        if taken := _find(name, self.names):
            return f"{taken} is a built-in voice. Yours would speak in its place, for every client. Save it anyway?"
        return ""

    def before_deleting(self, name: str) -> str:
        if stored := _find(name, self.stored_names):
            return f"Delete the voice {stored}? That can't be undone."
        if self.can_speak(name):
            raise UserError(f"{name} is built in, and can't be deleted.")
        raise UserError(f"There is no voice called {name}.")


def _find(name: str, names: list[str]) -> str | None:
    """As the server matches them."""
    key = key_of(name)
    return next((other for other in names if key_of(other) == key), None)
