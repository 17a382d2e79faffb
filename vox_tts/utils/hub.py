"""Fetching model files from the Hugging Face hub, or from the mirror that `HF_ENDPOINT` names."""

from pathlib import Path

from vox_tts.errors import LoadError


def download(repo: str, *alternatives: str) -> Path:
    """The cached path of the first of these files that the repository has, with a progress bar on a miss."""
    # Imported here because a model in a folder needs no hub client.
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    filename, *others = alternatives
    try:
        return Path(hf_hub_download(repo, filename))
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        if others and isinstance(error, EntryNotFoundError):
            return download(repo, *others)
        raise LoadError(f"Could not download {filename} from {repo!r} ({_reason(error)}).") from error


def _reason(error: BaseException) -> str:
    """The HTTP status or the network's complaint; the client buries both under "check your connection"."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"the hub answered {response.status_code} {response.reason_phrase}"
    if error.__cause__ is not None:
        return _reason(error.__cause__)
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
