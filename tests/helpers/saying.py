"""Running `vox-tts say` on a `Humming` engine, and looking at what it made and left."""

from pathlib import Path

import numpy as np

from vox_serving.cli import main


def part(number):
    """A sentence that fills a segment."""
    return f"Part {number} is " + "a long way to run and " * 9 + "no more."


STORY = "\n\n".join(["# One", part(0), "Yes.", f"It was SQL. {part(1)}", "Yes.", "# Two", "A short one.", part(2)])


def say(engine, text, *flags, output="out.wav", status=0):
    """Return the segments that were made."""
    engine.segments.clear()
    Path("book.md").write_text(text)
    assert main(["say", "--file", "book.md", "-o", output, *flags]) == status
    return list(engine.segments)


def texts(segments):
    return sorted(segment.text for segment in segments)


def speaker(segment):
    return np.round(segment.reference.clip.samples, 3).tobytes()


def takes(folder="out.wav.partial"):
    """Return the speech in a folder, whatever its files are called."""
    contents = [path.read_bytes() for path in Path(folder).iterdir()]
    return sorted(content for content in contents if content.startswith(b"fLaC"))
