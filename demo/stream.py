"""Stream speech from a running server with the OpenAI SDK, into a wav file.

pip install openai
python demo/stream.py "Good evening." evening.wav
"""

import argparse
import time
import wave

from openai import OpenAI

PCM_SAMPLE_RATE = 24_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text")
    parser.add_argument("output")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    args = parser.parse_args()

    client = OpenAI(base_url=f"{args.url}/v1", api_key="unused")
    speech = client.audio.speech.with_streaming_response
    start = time.perf_counter()
    with speech.create(model="voxcpm2", voice="default", input=args.text, response_format="pcm") as response:
        print(f"First audio from {response.headers['x-model']} after {time.perf_counter() - start:.2f} s")
        with wave.open(args.output, "wb") as file:
            file.setnchannels(1)
            file.setsampwidth(2)
            file.setframerate(PCM_SAMPLE_RATE)
            for chunk in response.iter_bytes():  # a voice agent would play each one here
                file.writeframes(chunk)


if __name__ == "__main__":
    main()
