"""The manifest: what a folder records besides speech, so that the next run asks for the same takes."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from vox_tts.engine import Clip, EngineInfo, NamedLora, Reference
from vox_tts.errors import InvalidRequestError
from vox_tts.narration.cache import digest
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import Layout
from vox_tts.text.writing_systems import SPEAKABLE
from vox_tts.utils import files

SUFFIX = ".json"

_FORMAT = 2  # 1 lacks `layout` and `unfinished_redos`, and may lack `has_short_opening`
_START = re.compile(rb'\{"format": \d+, "seed": ')  # of the file, in every format
_LISTED_MATCHES = 5


@dataclass
class Manifest:
    """The choices that one run makes, and later runs follow.

    A LoRA that speaks in its own voice has a manifest too, of which only the opening counts.

    Attributes:
        seed: The request's, whether it was given or drawn.
        layout: Where segments end. At every paragraph, an edit touches no other paragraph's segments.
        has_short_opening: Whether the text's start is cut to make the opening. It is in every run, or in none.
        opening: The speaker of a text that was given no voice.
        redos: How often each text has been redone. The file calls this `takes`.
        unfinished_redos: The texts that were redone by a run that has not ended well.
        is_new: Whether this run is the first.
    """

    path: Path
    seed: int
    layout: Layout = "paragraphs"
    has_short_opening: bool = False
    opening: Reference | None = None
    redos: dict[str, int] = field(default_factory=dict)
    unfinished_redos: list[str] = field(default_factory=list)
    is_new: bool = True

    @staticmethod
    def name_for(info: EngineInfo, style: str, seed: int | None, lora: NamedLora | None = None) -> str:
        """Return the file's name. There is one for each set of weights, style and seed, since those draw a speaker."""
        weights = (lora or info).fingerprint + (info.quantization or "")
        return digest([info.model, weights, style, seed]) + SUFFIX

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > _FORMAT:
                raise InvalidRequestError(f"{path} was written by a newer vox-tts. Upgrade to use it.")
            layout = content.get("layout", "paragraphs")
            if layout not in get_args(Layout):
                raise ValueError(layout)
            return cls(
                path,
                seed=int(content["seed"]),
                layout=layout,
                has_short_opening=bool(content.get("has_short_opening")),
                opening=_opening_from_json(content["opening"]),
                redos={text: int(number) for text, number in dict(content["takes"]).items()},
                unfinished_redos=list(content.get("unfinished_redos", [])),
                is_new=False,
            )
        except InvalidRequestError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InvalidRequestError(f"{path} is damaged. Delete it to start with a new speaker.") from error

    def save(self) -> None:
        content = {
            "format": _FORMAT,
            "seed": self.seed,
            "layout": self.layout,
            "has_short_opening": self.has_short_opening,
            "takes": self.redos,
            "unfinished_redos": self.unfinished_redos,
            "opening": _opening_to_json(self.opening),
        }
        with files.writing(self.path, follow_symlinks=False) as file:
            file.write(json.dumps(content).encode())

    def redo(self, phrases: Iterable[str], segments: Sequence[TextSegment]) -> None:
        """Ask for a new take of the segment that holds each phrase, unless a run that was stopped already has."""
        for phrase in phrases:
            if self.is_new:
                raise InvalidRequestError("--redo needs the segments of an earlier run with --keep and this voice.")
            text = _text_with(phrase, segments)
            if text not in self.unfinished_redos:
                self.unfinished_redos.append(text)
                self.redos[text] = self.redos.get(text, 0) + 1

    def finish_redos(self) -> None:
        """Note that the output holds the new takes, so that redoing one again makes another."""
        if self.unfinished_redos:
            self.unfinished_redos.clear()
            self.save()


def is_manifest(path: Path) -> bool:
    """Whether a file starts as ours do. Its name can't tell, since other programs name JSON files by a hash too."""
    try:
        with path.open("rb") as file:
            return bool(_START.match(file.read(64)))
    except OSError:
        return False


def _text_with(phrase: str, segments: Sequence[TextSegment]) -> str:
    """Return the one text that is a phrase, or else holds it, whatever its case, spaces and punctuation."""
    wanted = _letters(phrase)
    texts = dict.fromkeys(segment.text for segment in segments)
    holders = [text for text in texts if wanted in _letters(text)]
    same_words = [text for text in holders if wanted == _letters(text)]
    matches = [phrase] if phrase in texts else same_words or holders
    if len(matches) == 1:
        return matches[0]
    advice = "Quote a few words from one sentence, as they are written."
    if matches:
        advice = "Quote more of it:" + "".join(f"\n  {text}" for text in matches[:_LISTED_MATCHES])
    raise InvalidRequestError(f"--redo {phrase!r} is in {len(matches)} segments. {advice}")


def _letters(text: str) -> str:
    return "".join(SPEAKABLE.findall(text)).casefold()


def _opening_to_json(opening: Reference | None) -> dict[str, str] | None:
    if opening is None:
        return None
    samples = base64.b64encode(opening.clip.samples.astype("<f4").tobytes()).decode()
    return {"samples": samples, "transcript": opening.transcript, "mode": opening.mode}


def _opening_from_json(content: Any) -> Reference | None:
    if not content:
        return None
    samples = np.frombuffer(base64.b64decode(content["samples"]), "<f4").astype(np.float32)
    return Reference(Clip(samples), content["transcript"], content["mode"], is_opening=True)
