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


def markdown(characters: int) -> tuple[str, str]:
    """A seeded document of nearly that length, and the words in it that should be heard."""
    rng = random.Random(0)
    inline = ["{}"] * 4 + ["**{}**", "*{}*", "`{}`", "[{}](https://example.com/a_page?id=7)"]

    def sentence() -> tuple[str, str]:
        who, *rest = (rng.choice(words) for words in (_WHO, _DID, _WHAT, _WHERE, _WHEN))
        parts = [who.capitalize(), *rest]
        return " ".join(rng.choice(inline).format(part) for part in parts) + ".", " ".join(parts) + "."

    source, words = "", ""
    while True:
        template = rng.choice(["{} {} {}"] * 3 + ["## {}\n\n{} {} 🍐", "- {}\n- {}\n- {}", "> {}\n> {}\n\n---\n\n{}"])
        marked, plain = zip(*(sentence() for _ in range(3)), strict=True)
        block = template.format(*marked) + "\n\n"
        if len(source + block + LAST_SENTENCE) > characters:
            return source + LAST_SENTENCE, words + LAST_SENTENCE
        source, words = source + block, words + " ".join(plain) + " "


@dataclass(frozen=True)
class Run:
    characters: int
    audio_seconds: float
    seconds: float
    peak_megabytes: int


def stream(url: str, server: psutil.Process, text: str) -> Run:
    peak, done = server.memory_info().rss, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, server.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start, body = time.perf_counter(), {"input": text, "response_format": "pcm", "seed": 0}
    with httpx.stream("POST", f"{url}/v1/audio/speech", json=body, timeout=None) as reply:
        size = sum(map(len, reply.raise_for_status().iter_bytes()))
    done.set()
    return Run(len(text), size / 2 / 24_000, time.perf_counter() - start, peak // 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="piper", help="as for vox-tts serve; a folder's path must be absolute")
    with live_server("--model", parser.parse_args().model) as server:
        process = psutil.Process(server.process.pid)
        stream(server.url, process, markdown(2_000)[0])  # so that neither run pays for first use
        for characters in (2_000, 20_000):
            run = stream(server.url, process, markdown(characters)[0])
            print(
                f"{run.characters:6,} characters: {run.audio_seconds:5.0f} s of audio in {run.seconds:5.1f} s, "
                f"with at most {run.peak_megabytes} MB resident"
            )


if __name__ == "__main__":
    main()
