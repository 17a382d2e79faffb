"""The errors that vox-tts raises, divided by who can mend them, and two helpers for their messages."""


class VoxError(Exception):
    """The base of every error that vox-tts raises on purpose."""


class LoadError(VoxError):
    """The model could not be fetched, read or placed on its device."""


class LoraError(LoadError):
    """A LoRA can't be read, or does not fit the model."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)  # as given, so that it can be pickled

    def __str__(self) -> str:
        name, reason = self.args
        return f"The LoRA {name} can't be used. {reason}"


class NoRoomError(LoadError):
    """The device has too little free memory for the model."""


class InvalidRequestError(VoxError, ValueError):
    """The request can't be served as it stands. `param` names the field to change."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param

    def renamed(self, **names: str) -> "InvalidRequestError":
        """Return the same refusal for a caller who knows the field by another name. `names` maps ours to theirs."""
        if self.param not in names:
            return type(self)(str(self), self.param)
        name = names[self.param]
        message = str(self).replace(self.param, name, 1)
        return type(self)(message, name)


class TooLargeError(InvalidRequestError):
    """An upload has too many bytes."""


class VoiceStoreError(VoxError):
    """The voice store can't be read or written, an entry is damaged, or a newer release wrote it."""


class RecogniserError(VoxError):
    """The speech recogniser could not be loaded, or does not work. It says nothing of the speech."""


class BusyError(VoxError):
    """Every slot and every place in the queue is taken. The same request may succeed later."""

    def __init__(self) -> None:
        super().__init__("The server is busy, and its queue is full. Try again shortly.")


class UnavailableError(VoxError):
    """The engine is not running: it is still loading, can't be loaded again for now, has failed, or was closed."""


class RecogniserUnavailableError(UnavailableError, RecogniserError):
    """The speech recogniser's device has too little free memory to load it. A later call tries again."""


class SynthesisError(VoxError):
    """A valid request failed while its speech was being made."""


class OutOfMemoryError(SynthesisError):
    """The device ran out of memory. The engine goes on, and the same request may succeed under less load."""


class RunawayError(SynthesisError):
    """The model went on speaking far past the length of the text."""


class VerificationError(SynthesisError):
    """With `verify`, the recogniser heard something other than the text, in every try."""


def missing_extra(feature: str, extra: str) -> str:
    """Return the message for a feature whose extra is not installed.

    Its command works however vox-tts was installed: pip finds it there, and adds only what the extra names.
    """
    return f"{feature} needs the {extra} extra. Where vox-tts is installed, run: pip install 'vox-tts[{extra}]'"


def summarize(error: BaseException) -> str:
    """Describe another library's error in one line."""
    name = type(error).__name__
    lines = str(error).strip().splitlines()
    if not lines:
        return name
    return f"{name}: {lines[0]}"
