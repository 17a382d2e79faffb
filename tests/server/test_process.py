import subprocess
import sys

import pytest

FREEZING = """
import triton
from vox_serving.process import freeze_start_up_objects

freeze_start_up_objects()
"""


def test_a_process_with_triton_exits_quietly():
    pytest.importorskip("triton", reason="Triton is for Linux only")
    result = subprocess.run([sys.executable, "-c", FREEZING], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
