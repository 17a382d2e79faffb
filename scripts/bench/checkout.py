"""Another commit's files, to be measured beside this checkout's."""

import shutil
import subprocess
import sys
from pathlib import Path

from bench.subject import BenchmarkError

THIS_CHECKOUT = Path(__file__).parents[2]


def check_out(commit: str, folder: Path) -> Path:
    """Unpack the commit's files under `folder`, and return their root. The repository is left untouched."""
    archive = folder / "checkout.tar"
    command = ["git", "archive", f"--output={archive}", "--end-of-options", commit]
    result = subprocess.run(command, cwd=THIS_CHECKOUT, capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchmarkError(f"git can't give the commit {commit}: {result.stderr.strip()}")
    checkout = folder / "checkout"
    shutil.unpack_archive(archive, checkout)
    return checkout


def import_from(checkout: Path) -> None:
    """Make this process's later imports of the library come from `checkout`."""
    sys.path.insert(0, str(checkout))
    for name in list(sys.modules):
        if name == "vox_tts" or name.startswith("vox_tts."):
            del sys.modules[name]
