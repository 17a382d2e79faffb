"""Trim an agent's reply to the words that were heard before the listener interrupted it.

pip install websockets
python demo/interrupt.py "The shop opens at nine. It closes at six, except on Sundays." heard.wav --after 2.5
"""

import argparse
import json
import wave

from websockets.sync.client import connect

RATE = 24_000
BYTES_PER_MS = 2 * RATE // 1000


def speak_until(url: str, reply: str, interrupted_ms: int) -> tuple[bytes, list[str]]:
    """Return the audio that was played before the interruption, and the words that it held in full."""
    audio = bytearray()
    heard = []
    starts_ms: list[int] = []  # of each sentence, from which its words are counted
    with connect(url.replace("http", "ws", 1) + "/v1/audio/speech/stream") as socket:
        config = {"stream_audio": True, "sample_rate": RATE, "word_timestamps": True}
        socket.send(json.dumps({"type": "session.config", **config}))
        socket.send(json.dumps({"type": "input.text", "text": reply}))
        socket.send(json.dumps({"type": "input.done"}))
        # An agent stops its player at once, but reads on: a sentence's words come after all of its audio.
        for frame in socket:
            if isinstance(frame, bytes):
                audio += frame
                continue
            match json.loads(frame):
                case {"type": "audio.start"}:
                    starts_ms.append(len(audio) // BYTES_PER_MS)
                case {"type": "audio.words", "sentence_index": index, "words": words}:
                    whole = [word["word"] for word in words if starts_ms[index] + word["end_ms"] <= interrupted_ms]
                    heard += whole
                    if len(whole) < len(words):
                        socket.send(json.dumps({"type": "input.cancel"}))
                case {"type": "error", "message": message}:
                    raise RuntimeError(message)
                case {"type": "session.done"}:
                    break
    return bytes(audio[: interrupted_ms * BYTES_PER_MS]), heard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reply")
    parser.add_argument("output")
    parser.add_argument("--after", type=float, required=True, help="the seconds played before the interruption")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    args = parser.parse_args()

    audio, heard = speak_until(args.url, args.reply, round(1000 * args.after))
    with wave.open(args.output, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(RATE)
        file.writeframes(audio)
    print(json.dumps({"role": "assistant", "content": " ".join(heard)}))  # for the chat model's history


if __name__ == "__main__":
    main()
