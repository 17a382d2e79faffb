"""Each segment's seed. All follow from the request's, which therefore repeats the whole result."""

import hashlib

TRIES = 3  # for a segment that runs away, or fails its check


def derive_seed(seed: int, place: int | str, attempt: int) -> int:
    """Return the seed for one attempt at the segment in this `place`. The very first gets the request's own."""
    if place == 0 and attempt == 0:
        return seed
    digest = hashlib.sha256(f"{seed % 2**32}/{place}/{attempt}".encode()).digest()
    return int.from_bytes(digest[:4])
