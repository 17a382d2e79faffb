"""Stream Markdown of 2,000 and of 20,000 characters from a server, and compare their time and its memory.

python scripts/long_text.py --model piper
"""

import argparse
import random
import threading
import time
from dataclasses import dataclass

import httpx
import psutil

from vox_serving.child_server import live_server

LAST_SENTENCE = "And that is how the story of the little village ends."

_WHO = [
    "the teacher",
    "my brother",
    "a young doctor",
    "our neighbor",
    "the old farmer",
    "her mother",
    "the captain",
    "a stranger",
]
_DID = ["carried", "found", "painted", "opened", "cleaned", "bought", "dropped", "repaired", "borrowed", "noticed"]
_WHAT = [
    "a wooden box",
    "the yellow basket",
    "an empty bottle",
    "the heavy table",
    "a small window",
    "the silver clock",
]
_WHERE = [
    "near the river",
    "in the kitchen",
    "behind the church",
    "at the station",
    "under the bridge",
    "beside the garden",
]
_WHEN = ["before breakfast", "last winter", "after the storm", "on Monday", "early this morning", "during the night"]

# How a phrase, and a block of three sentences, may be marked up. Plain ones are repeated to make them likelier.
_PHRASE_TEMPLATES = ["{}"] * 4 + ["**{}**", "*{}*", "`{}`", "[{}](https://example.com/a_page?id=7)"]
_BLOCK_TEMPLATES = ["{} {} {}"] * 3 + ["## {}\n\n{} {} 🍐", "- {}\n- {}\n- {}", "> {}\n> {}\n\n---\n\n{}"]

_PCM_BYTES_A_SECOND = 2 * 24_000


def markdown(characters: int) -> tuple[str, str]:
    """Return a seeded document of nearly that length, and the words in it that should be heard."""
    rng = random.Random(0)
    source = ""
    words = ""
    while True:
        template = rng.choice(_BLOCK_TEMPLATES)
        sentences = [_sentence(rng) for _ in range(3)]
        marked, plain = zip(*sentences, strict=True)
        block = template.format(*marked) + "\n\n"
        if len(source + block + LAST_SENTENCE) > characters:
            return source + LAST_SENTENCE, words + LAST_SENTENCE
        source += block
        words += " ".join(plain) + " "


def _sentence(rng: random.Random) -> tuple[str, str]:
    """Return a random sentence, with its Markdown and without."""
    phrases = [rng.choice(choices) for choices in (_WHO, _DID, _WHAT, _WHERE, _WHEN)]
    phrases[0] = phrases[0].capitalize()
    marked = [rng.choice(_PHRASE_TEMPLATES).format(phrase) for phrase in phrases]
    return " ".join(marked) + ".", " ".join(phrases) + "."


@dataclass(frozen=True)
class Measurement:
    """What streaming one text took."""

    audio_seconds: float
    seconds: float
    peak_megabytes: int  # of the server's resident memory


def measure(url: str, server: psutil.Process, text: str) -> Measurement:
    """Stream the text's speech, while a thread samples the server's memory."""
    peak = server.memory_info().rss
    done = threading.Event()

    def sample_memory() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, server.memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    body = {"input": text, "response_format": "pcm", "seed": 0}
    start = time.perf_counter()
    with httpx.stream("POST", f"{url}/v1/audio/speech", json=body, timeout=None) as reply:
        reply.raise_for_status()
        size = sum(len(chunk) for chunk in reply.iter_bytes())
    done.set()
    return Measurement(size / _PCM_BYTES_A_SECOND, time.perf_counter() - start, peak // 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="piper", help="as for vox-tts serve; a folder's path must be absolute")
    args = parser.parse_args()

    short, _ = markdown(2_000)
    long, _ = markdown(20_000)
    with live_server("--model", args.model) as server:
        process = psutil.Process(server.process.pid)
        measure(server.url, process, short)  # so that neither run pays for first use
        for text in (short, long):
            run = measure(server.url, process, text)
            print(
                f"{len(text):6,} characters: {run.audio_seconds:5.0f} s of audio in {run.seconds:5.1f} s, "
                f"with at most {run.peak_megabytes} MB resident"
            )


if __name__ == "__main__":
    main()
