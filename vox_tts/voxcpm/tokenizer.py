"""Text to token ids, as the model saw them in training.

The vocabulary has tokens for whole Chinese words, but VoxCPM2 was trained with each of them split into
characters. Given the unsplit ids, it speaks garble.
"""

import logging
import re
import threading
from collections.abc import Iterable
from pathlib import Path

import tokenizers

from vox_tts.errors import LoadError

logger = logging.getLogger(__name__)

# The ids of the control tokens.
AUDIO_START = 101
AUDIO_END = 102
REFERENCE_START = 103
REFERENCE_END = 104

_SPACE = "▁"  # the vocabulary's marker for a space
_IDEOGRAPHS = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]{2,}")

# The released vocabulary's ids, as independent ports of the model record them.
RELEASED_IDS = {
    "Hello world.": [21045, 2809, 72],
    "你好，这是测试。": [59320, 59496, 59495, 65, 59431, 59390, 59972, 59865, 66],
    "(温柔的女声)今天天气真好。": [
        1426, 60020, 60917, 59350, 59694, 60068, 59347, 59856, 59534, 59534, 59754, 59704, 59495, 66,
    ],
}  # fmt: skip


class Tokenizer:
    """A checkpoint's `tokenizer.json`, with the splitting that training applied. Threads may share it."""

    def __init__(self, path: Path) -> None:
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises plain Exception
            raise LoadError(f"{path} is not a readable tokenizer: {error}") from error
        self.size: int = self._tokenizer.get_vocab_size()
        self._control_ids = {AUDIO_START, AUDIO_END, REFERENCE_START, REFERENCE_END}
        self._control_ids.update(self._tokenizer.get_added_tokens_decoder())
        self._splits: dict[int, list[int]] | None = None  # built on first use
        self._splits_lock = threading.Lock()
        self._check_released_ids()

    def encode(self, text: str) -> list[int]:
        """Return the text's ids: with no BOS, with Chinese words split, and never with a control token."""
        # Straight to the BPE model, since the full pipeline would turn a typed "<s>" into a control token.
        marked = _SPACE + text.removeprefix(" ").replace(" ", _SPACE)
        ids: list[int] = []
        for token in self._tokenizer.model.tokenize(marked):
            if token.id in self._control_ids:  # merges can arrive at one too
                for letter in token.value:
                    ids += [piece.id for piece in self._tokenizer.model.tokenize(letter)]
            else:
                ids.append(token.id)
        return self.split(ids)

    def split(self, ids: Iterable[int]) -> list[int]:
        """Replace each token of several ideographs with its characters."""
        with self._splits_lock:
            if self._splits is None:
                self._splits = build_split_map(self._tokenizer.get_vocab())
        parts: list[int] = []
        for token in ids:
            parts += self._splits.get(token, (token,))
        return parts

    def _check_released_ids(self) -> None:
        """Warn if this looks like the released vocabulary, but gives other ids than that is known to."""
        looks_released = self.size == 73_448 and self._tokenizer.token_to_id("你好") == 23_523
        if not looks_released:
            return
        for text, expected in RELEASED_IDS.items():
            ids = self.encode(text)
            if ids != expected:
                logger.warning(
                    "SPEECH MAY BE GARBLED: this looks like the released vocabulary, but %r became %s, not %s",
                    text,
                    ids,
                    expected,
                )


def build_split_map(vocabulary: dict[str, int]) -> dict[int, list[int]]:
    """Map the id of each word of ideographs to its characters' ids. A word's space marker is dropped."""
    splits = {}
    for token, token_id in vocabulary.items():
        word = token.replace(_SPACE, "")
        if not _IDEOGRAPHS.fullmatch(word):
            continue
        # Training split a marked word only when its bare form was a token too.
        if word in vocabulary and all(character in vocabulary for character in word):
            splits[token_id] = [vocabulary[character] for character in word]
    return splits
