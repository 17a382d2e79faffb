"""The real compiler, for GPUs that are not there."""

import os
import subprocess
import sys
from functools import cache
from itertools import product
from pathlib import Path

import pytest

pytest.importorskip("triton", reason="Triton is for Linux only")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

SCRIPTS = Path(__file__).parents[2] / "scripts"

# Prints how many kernels the warm-up compiles, and how many there are after every size of batch, clip and prompt.
AFTER_WARM_UP = """
from compile_kernels import *
from vox_tts.engine import Reference, Segment
from vox_tts.voxcpm.prompt import build_prompt
from vox_tts.voxcpm.runner import Runner
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.warm_up import silence

compiler, tokenizer = Compiler(90), Tokenizer(Path(sys.argv[1]))
model = fused_model(compiler, CARDS["H100"], layout=0)
with counting():
    warm_up(model, streams=35)
    print(len(compiler.kernels()))
    runner = Runner(model, 35)
    for number in range(35):
        reference = Reference(silence(model, 1 + number), "Hi.", "both") if number % 4 else None
        runner.admit(build_prompt(Segment("图" * (1 + 8 * number), reference=reference), tokenizer, 2560), 0, 2.0)
        runner.step()
    print(len(compiler.kernels()))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}

    def run(*arguments, packages=SCRIPTS):
        command, env = [sys.executable, *arguments], environment | {"PYTHONPATH": str(packages)}
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="module")
def packages_with(run, tmp_path_factory):
    """The folder to import a release of Triton from. The development environment has the newest."""

    @cache
    def install(release):
        if release == "newest":
            return SCRIPTS
        folder = tmp_path_factory.mktemp("triton")
        run("-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, f"triton=={release}")
        assert run("-c", "import triton; print(triton.__version__)", packages=folder).strip() == release
        return folder

    return install


RELEASES = ["3.6.0", "3.7.1", "newest"]  # the second comes with torch 2.13
TARGETS = ["80", "86", "89", "90", "100", "120", "90 --chained", "100 --chained", "120 --chained"]
TARGETS += ["86 --lora --int8", "90 --chained --lora --int8", "120 --chained --lora --int8"]
IN_CI = [("3.6.0", "86 --lora --int8"), ("newest", "90 --chained")]  # three minutes together


@pytest.mark.parametrize(
    ("triton", "target"),
    [pytest.param(*pair, marks=[] if pair in IN_CI else pytest.mark.release) for pair in product(RELEASES, TARGETS)],
)
def test_every_kernel_fits_the_card(run, packages_with, triton, target):
    report = run(SCRIPTS / "compile_kernels.py", *target.split(), packages=packages_with(triton))
    print(report)
    assert report.count("\nok ") == (12 if "--lora" in target else 11)


def test_nothing_compiles_after_the_warm_up(run, standin):
    warm, later = map(int, run("-c", AFTER_WARM_UP, standin / "tokenizer.json").split())
    assert later == warm > 30
