"""How releases up to a316223 named their files, so that the folders they left still open.

These formats are frozen: nothing here may follow a change elsewhere. The cache renames each file that it finds.
"""

import json
from collections.abc import Iterator

from vox_tts.engine import Engine, Reference
from vox_tts.narration.cache import Take, digest
from vox_tts.narration.seeds import derive_seed
from vox_tts.request import SpeechOptions

KEPT_SUFFIX = ".kept"  # of a run with `--keep`
STOPPED_SUFFIX = ".segment"  # of a run without, which let a segment run over several paragraphs

_ATTEMPTS = (2, 1, 0)  # each had its own file, and a later one was made only if the one before had failed


class OldNames:
    """Gives the names that a take's file may have, best first."""

    def __init__(self, engine: Engine, options: SpeechOptions) -> None:
        """`options` are the user's, with those that a remote engine's server honours."""
        self._engine = engine
        self._options = options

    def __call__(self, take: Take) -> Iterator[str]:
        if take.segment.lora or self._engine.info.quantization:  # they had neither, so their files are not this speech
            return
        for attempt in _ATTEMPTS:
            yield from _names(self._kept_key(take, attempt), take, KEPT_SUFFIX)
        if take.number == 0:
            for attempt in _ATTEMPTS:
                yield from _names(self._stopped_key(take, attempt), take, STOPPED_SUFFIX)

    def _kept_key(self, take: Take, attempt: int) -> list[object]:
        segment = take.segment
        text = self._engine.context(segment).get("respelled", segment.text)
        is_opening = segment.reference is not None and segment.reference.is_opening
        voice = None if is_opening else _voice(segment.reference)
        seed = derive_seed(segment.seed, f"{take.number}/{take.written}", attempt)
        return [self._model(take, with_pronunciations=False), [text, segment.style, segment.cfg, voice], seed]

    def _stopped_key(self, take: Take, attempt: int) -> list[object]:
        segment = take.segment
        seed = None if self._options.seed is None else derive_seed(segment.seed, take.index, attempt)
        model = self._model(take, with_pronunciations=True)
        return [model, segment.text, segment.style, segment.cfg, seed, _voice(segment.reference)]

    def _model(self, take: Take, with_pronunciations: bool) -> list[object]:
        info = self._engine.info
        context = self._engine.context(take.segment)
        server = ""
        if "stored_voice" in context:  # only a remote engine has one
            server = json.dumps([self._server_fields(with_pronunciations), context["stored_voice"]])
        return [info.model, info.fingerprint, info.timesteps, server]

    def _server_fields(self, with_pronunciations: bool) -> dict[str, object]:
        options = self._options
        fields: dict[str, object] = {
            "normalize": options.normalize,
            "verify": options.verify,
            "language": options.language,
        }
        if with_pronunciations and options.pronunciations:
            fields["pronunciations"] = dict(options.pronunciations)
        if options.ref_audio is None:
            fields["voice"] = options.voice
            fields["clone_mode"] = options.clone_mode
        return fields


def _voice(reference: Reference | None) -> list[str] | None:
    if reference is None:
        return None
    return [reference.clip.digest.hex(), reference.transcript, reference.mode]


def _names(key: list[object], take: Take, suffix: str) -> Iterator[str]:
    yield digest(key) + suffix
    if take.segment.reference:  # the commits just after a316223 added this, for a clip that is continued
        yield digest([*key, take.segment.reference.is_mode_named]) + suffix
