"""What the demo remembers of one open page."""

from collections import deque

from vox_demo.utterance import Utterance

_KEPT_DESIGNS = 20


class Visit:
    def __init__(self) -> None:
        self.latest: Utterance | None = None
        self._earlier: Utterance | None = None
        self._designs: deque[Utterance] = deque(maxlen=_KEPT_DESIGNS)

    @property
    def speech(self) -> Utterance | None:
        """The last that gave any audio, so that a refusal takes nothing away."""
        return self.latest if self.latest and self.latest.audio_seconds else self._earlier

    def begin(self, utterance: Utterance) -> None:
        self._earlier, self.latest = self.speech, utterance
        if utterance.is_design:
            self._designs.appendleft(utterance)

    def seed_of_design(self, text: str, description: str) -> str | None:
        """The speaker that was last heard for them, whatever has been played since."""
        for design in self._designs:
            if design.audio_seconds and (design.body["input"], design.body["instructions"]) == (text, description):
                return design.headers["x-seed"]
        return None
