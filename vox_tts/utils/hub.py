"""Model files from the Hugging Face cache, or else from the hub or the mirror that `HF_ENDPOINT` names.

The hub client is imported late, because a model in a folder needs none.
"""

from itertools import product
from pathlib import Path
from typing import Any

from vox_tts.errors import LoadError


def download(repo: str, *alternatives: str) -> Path:
    """Return the cached path of the first of these files that the repository has, with a progress bar on a miss.

    The hub is not asked about a cached file: where it is unreachable or silent, that takes minutes.
    """
    from huggingface_hub import hf_hub_download

    revisions = ["main"]
    snapshot = cached_snapshot(repo)
    if snapshot is not None:
        for filename in alternatives:
            if (snapshot / filename).is_file():
                return snapshot / filename
        revisions.insert(0, snapshot.name)  # so that a missing file fits those that are there

    for revision, filename in product(revisions, alternatives):
        try:
            return Path(hf_hub_download(repo, filename, revision=revision))
        except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
            failure = error
        if _response(failure) is None:  # another try would only wait as long again
            break
    raise LoadError(f"Could not download {filename} from {repo!r} ({_reason(failure)}).") from failure


def cached_snapshot(repo: str) -> Path | None:
    """Return the cache's folder for the revision of `main` that was last fetched. It may lack any file."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, "models--" + repo.replace("/", "--"))
    try:
        revision = (folder / "refs" / "main").read_text().strip()
    except OSError:
        return None
    return folder / "snapshots" / revision


def was_fetched(repo: str, filename: str) -> bool:
    """Whether the cache has this file, or knows that the repository lacks it."""
    from huggingface_hub import try_to_load_from_cache

    return try_to_load_from_cache(repo, filename) is not None


def _response(error: BaseException) -> Any:
    """Return the hub's answer behind an error, or None if it gave none."""
    response = getattr(error, "response", None)
    if response is None and error.__cause__ is not None:
        return _response(error.__cause__)
    return response


def _reason(error: BaseException) -> str:
    """Return the HTTP status or the network's complaint. The client buries both under "check your connection"."""
    response = _response(error)
    if response is not None:
        return f"the hub answered {response.status_code} {response.reason_phrase}"
    if error.__cause__ is not None:
        return _reason(error.__cause__)
    first_line, _, _ = str(error).partition("\n")
    return first_line.rstrip(".") or type(error).__name__
