"""Another commit's files, to be measured beside this checkout's."""

import shutil
import subprocess
import sys
from pathlib import Path

from bench.subject import BenchmarkError

THIS_CHECKOUT = Path(__file__).parents[2]


def check_out(commit: str, folder: Path) -> Path:
    archive, checkout = folder / "checkout.tar", folder / "checkout"
    git = ["git", "archive", f"--output={archive}", "--end-of-options", commit]
    result = subprocess.run(git, cwd=THIS_CHECKOUT, capture_output=True, text=True)
    if result.returncode:
        raise BenchmarkError(f"git can't give the commit {commit}: {result.stderr.strip()}")
    shutil.unpack_archive(archive, checkout)
    return checkout


def import_from(checkout: Path) -> None:
    """Make this process's later imports of the library come from there."""
    sys.path.insert(0, str(checkout))
    for name in list(sys.modules):
        if name.partition(".")[0] == "vox_tts":
            del sys.modules[name]
