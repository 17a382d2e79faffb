"""Time one stream from `vox-tts serve` over HTTP, and then from the makers' package, on one checkpoint.

    python scripts/make_standin.py standins/full --size full --stop-rate 0
    python scripts/benchmark.py standins/full

The two run in turn, so only one model is in memory at a time. Each time covers prefill and every patch.
"""

import argparse
import json
import statistics
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from live_server import live_server
from oracle import load_oracle

TEXT = "The library opens tomorrow morning, and this is the voice of the evening."
SAMPLE_RATE = 48_000


@dataclass(frozen=True)
class Timing:
    first_audio: float  # seconds
    audio_seconds: float
    speed: float  # audio seconds a second


def measure(speak: Callable[[int], Iterator[int]], patches: int, runs: int) -> Timing:
    """Medians, after a warm-up. `speak` takes a number of patches and yields each chunk's length in samples."""
    sum(speak(2))
    results = []
    for _ in range(runs):
        start, chunks = time.perf_counter(), speak(patches)
        samples = next(chunks)
        first_audio = time.perf_counter() - start
        seconds = (samples + sum(chunks)) / SAMPLE_RATE
        results.append((first_audio, seconds, seconds / (time.perf_counter() - start)))
    return Timing(*map(statistics.median, zip(*results, strict=True)))


def speak_over_http(url: str, patches: int) -> Iterator[int]:
    body = {"input": TEXT, "response_format": "pcm", "sample_rate": SAMPLE_RATE, "max_new_tokens": patches, "seed": 0}
    with urllib.request.urlopen(f"{url}/v1/audio/speech", json.dumps(body).encode()) as response:
        while data := response.read(2048):
            yield len(data) // 2


def speak_with_oracle(oracle: Any, patches: int) -> Iterator[int]:
    return map(len, oracle.generate_streaming(TEXT, max_len=patches, retry_badcase=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--patches", type=int, default=20)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    with live_server("--model", str(args.folder.resolve()), "--device", args.device, "--dtype", args.dtype) as server:
        ours = measure(partial(speak_over_http, server.url), args.patches, args.runs)
    oracle = load_oracle(args.folder, args.dtype, args.device)
    theirs = measure(partial(speak_with_oracle, oracle), args.patches, args.runs)

    for name, timing in (("vox-tts over HTTP", ours), ("voxcpm in process", theirs)):
        print(
            f"{name}: {timing.audio_seconds:.2f} s of audio, RTF {1 / timing.speed:.2f}, "
            f"first audio after {timing.first_audio:.2f} s"
        )
    print(f"vox-tts runs at {ours.speed / theirs.speed:.2f} times the speed.")


if __name__ == "__main__":
    main()
