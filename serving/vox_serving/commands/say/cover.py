"""From an image file of any origin to a cover that an MP4 file can hold."""

import logging
import re
from typing import Literal, NamedTuple, cast

import av

logger = logging.getLogger(__name__)

_MOST_PIXELS = 25_000_000
_MOST_BYTES = 20 * 2**20
_CONVERTED_SIDE = 1_400  # pixels at most, since a photograph makes a large PNG
# FFmpeg is not left to guess, because some of the formats that it knows name other files to open.
_SIGNATURES = {"mjpeg": rb"\xff\xd8\xff", "png": rb"\x89PNG", "gif": rb"GIF8", "webp": rb"(?s)RIFF.{4}WEBP"}


class Cover(NamedTuple):
    data: bytes
    codec: Literal["mjpeg", "png"]


def read_cover(data: bytes) -> Cover | None:
    """None, with a warning, for an image that can't be used."""
    codec = next((codec for codec, signature in _SIGNATURES.items() if re.match(signature, data)), None)
    if codec is None:
        problem = "it is not a JPEG, PNG, GIF or WebP image"
    elif len(data) > _MOST_BYTES:
        problem = f"it is larger than {_MOST_BYTES // 2**20} MB"
    else:
        try:
            return _cover(data, codec)
        except (av.FFmpegError, IndexError):
            problem = f"it is damaged, or has more than {_MOST_PIXELS // 10**6} million pixels"
    logger.warning("The cover is left out: %s.", problem)
    return None


def _cover(data: bytes, codec: str) -> Cover:
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.options, decoder.thread_count = {"max_pixels": str(_MOST_PIXELS), "err_detect": "explode"}, 1
    image = [*decoder.decode(av.Packet(data)), *decoder.decode(None)][0]
    if codec in ("mjpeg", "png"):
        return Cover(data, "png" if codec == "png" else "mjpeg")
    scale = min(1, _CONVERTED_SIDE / max(image.width, image.height))
    image = image.reformat(max(1, round(image.width * scale)), max(1, round(image.height * scale)), "rgba")
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = image.width, image.height, "rgba"
    return Cover(b"".join(map(bytes, encoder.encode(image) + encoder.encode(None))), "png")
