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

AUDIO_START, AUDIO_END, REFERENCE_START, REFERENCE_END = 101, 102, 103, 104

_SPACE = "▁"
_IDEOGRAPHS = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]{2,}")

# The released vocabulary's ids, as independent ports of the model record them.
RELEASED_IDS = {
    "Hello world.": [21045, 2809, 72],
    "你好，这是测试。": [59320, 59496, 59495, 65, 59431, 59390, 59972, 59865, 66],
    "(温柔的女声)今天天气真好。": [
        *(1426, 60020, 60917, 59350, 59694, 60068, 59347),
        *(59856, 59534, 59534, 59754, 59704, 59495, 66),
    ],
}


class Tokenizer:
    def __init__(self, path: Path) -> None:
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises plain Exception
            raise LoadError(f"{path} is not a readable tokenizer: {error}") from error
        self.size: int = self._tokenizer.get_vocab_size()
        self._control_ids = {AUDIO_START, AUDIO_END, REFERENCE_START, REFERENCE_END}
        self._control_ids.update(self._tokenizer.get_added_tokens_decoder())
        self._splits: dict[int, list[int]] | None = None
        self._splits_lock = threading.Lock()
        self._check_released_ids()

    def encode(self, text: str) -> list[int]:
        """The one way from text to ids: no BOS, Chinese split, and never a control token."""
        # Straight to the BPE model, since the full pipeline would turn a typed "<s>" into a control token.
        marked = _SPACE + text.removeprefix(" ").replace(" ", _SPACE)
        ids: list[int] = []
        for token in self._tokenizer.model.tokenize(marked):
            if token.id in self._control_ids:  # merges can arrive at one too
                ids += [piece.id for letter in token.value for piece in self._tokenizer.model.tokenize(letter)]
            else:
                ids.append(token.id)
        return self.split(ids)

    def split(self, ids: Iterable[int]) -> list[int]:
        """Replace each token of several ideographs with its characters."""
        with self._splits_lock:
            if self._splits is None:
                self._splits = build_split_map(self._tokenizer.get_vocab())
        return [part for token in ids for part in self._splits.get(token, (token,))]

    def _check_released_ids(self) -> None:
        if self.size != 73_448 or self._tokenizer.token_to_id("你好") != 23_523:
            return
        for text, expected in RELEASED_IDS.items():
            if (ids := self.encode(text)) != expected:
                logger.warning(
                    "SPEECH MAY BE GARBLED: this looks like the released vocabulary, but %r became %s, not %s",
                    *(text, ids, expected),
                )


def build_split_map(vocabulary: dict[str, int]) -> dict[int, list[int]]:
    """From the id of each word of ideographs to its characters' ids. A word's space marker is dropped."""
    splits = {}
    for token, token_id in vocabulary.items():
        word = token.replace(_SPACE, "")
        # Training split a marked word only when its bare form was a token too.
        if _IDEOGRAPHS.fullmatch(word) and all(part in vocabulary for part in (word, *word)):
            splits[token_id] = [vocabulary[character] for character in word]
    return splits
