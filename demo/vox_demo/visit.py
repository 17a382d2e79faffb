"""What the demo remembers of one open page."""

from collections import deque

from vox_demo.utterance import Utterance

_KEPT_DESIGNS = 20


class Visit:
    """The utterances that an open page still needs. Holding them here is what keeps their files."""

    def __init__(self) -> None:
        self.latest: Utterance | None = None  # the last that was asked for, whether or not it gave audio
        self._earlier: Utterance | None = None  # the `speech` before it
        self._designs: deque[Utterance] = deque(maxlen=_KEPT_DESIGNS)  # newest first

    @property
    def speech(self) -> Utterance | None:
        """The last utterance that gave any audio, so that a refusal takes nothing away."""
        if self.latest and self.latest.audio_seconds:
            return self.latest
        return self._earlier

    def begin(self, utterance: Utterance) -> None:
        self._earlier = self.speech
        self.latest = utterance
        if utterance.is_design:
            self._designs.appendleft(utterance)

    def seed_of_design(self, text: str, description: str) -> str | None:
        """Return the seed of the speaker that was last heard for them, whatever has been played since."""
        for design in self._designs:
            if design.audio_seconds and design.text == text and design.body["instructions"] == description:
                return design.headers["x-seed"]
        return None
