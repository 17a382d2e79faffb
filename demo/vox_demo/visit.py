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

    def take_failure(self) -> Utterance | None:
        """Return the newest utterance that failed, but only once, so that an error which has gone stays away."""
        failed = [one for one in (self.latest, self._earlier) if one and one.error and not one.is_error_shown]
        for utterance in failed:
            utterance.is_error_shown = True
        return failed[0] if failed else None

    def heard_design(self, text: str, description: str) -> Utterance | None:
        """Return the design that was last heard for these words, whatever has been played since."""
        for design in self._designs:
            has_text = design.text.split() == text.split()
            has_description = design.body["instructions"].split() == description.split()
            if design.audio_seconds and has_text and has_description:
                return design
        return None
