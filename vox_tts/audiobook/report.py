"""What a narration tells its caller: its progress, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass

from vox_tts.audiobook.contents import counted
from vox_tts.audiobook.dubbing import DubbedCue
from vox_tts.errors import VerificationError


@dataclass(frozen=True)
class Progress:
    """How far a narration is.

    Attributes:
        done: The segments that are finished, whether they were made or reused.
        total: All the segments of the chosen chapters.
        chapter: The title of the one that is being written, if there is one.
    """

    done: int
    total: int
    chapter: str | None


@dataclass(frozen=True)
class Report:
    """What a narration did.

    Attributes:
        seconds: The length of the audio.
        model: What spoke: the model or a LoRA, or several with commas between them.
        made, reused: How many segments were made, and how many were found on disk.
        pruned: How many `prune` deleted.
        seed: Repeats the speech. None if the model has no seed, or if an earlier run made some of the speech.
        warnings: The options that could not be honoured. They are logged too, before any speech is made.
        left_out: Each kind of text that was not spoken, with its number of words. These are logged then too.
        cues: In a dub, where each cue's speech was placed.
    """

    seconds: float
    model: str
    made: int
    reused: int
    pruned: int
    seed: int | None
    warnings: tuple[str, ...]
    left_out: tuple[str, ...]
    cues: tuple[DubbedCue, ...]


class UnverifiedError(VerificationError):
    """The output is written, but some of its segments failed `verify` in every try."""

    def __init__(self, failures: Sequence[str], report: Report) -> None:
        super().__init__(failures, report)  # as given, so that it can be pickled
        self.report = report

    def __str__(self) -> str:
        failures, _ = self.args
        lines = [
            f"{counted(len(failures), 'segment')} failed --verify in every try. The output has the last try of each:",
            *(f"  {failure}" for failure in failures),
            "The others are kept. To try one anew, run the same command with --keep --redo and a few of its words.",
        ]
        return "\n".join(lines)
