"""Installed away from the checkout, with only the dependencies that the package and one extra declare."""

import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import av
import pytest

from helpers.epubs import make_epub
from helpers.sockets import talk
from helpers.support import ONE_WORD, SENTENCE, read_audio, recording
from helpers.wire import http, post
from vox_serving.child_server import live_server

pytestmark = pytest.mark.timeout(1200)

ROOT = Path(__file__).parents[2]
GIT_URL = f"git+file://localhost{ROOT}"  # what is committed, and not the files as they are now

NARRATE = """
import sys
import vox_tts

assert vox_tts.__file__.startswith(sys.prefix), vox_tts.__file__
with vox_tts.Synthesizer.load(sys.argv[1], device="cpu") as tts:
    tts.narrate(sys.argv[2], "narrated.m4b", loudness=-18)
"""


@pytest.fixture(scope="module", autouse=True)
def no_path_to_the_checkout():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


class Environment:
    """A virtual environment. It also sees the packages of those `below` it, so that torch is installed only once."""

    def __init__(self, folder, *below):
        venv.create(folder)
        self.folder = folder
        (self.packages,) = folder.glob("lib/*/site-packages")
        (self.packages / "below.pth").write_text("\n".join(str(other.packages) for other in below))

    def pip(self, *arguments):
        command = [sys.executable, "-m", "pip", "--quiet", "--python", self.folder / "bin/python", *arguments]
        subprocess.run(command, check=True, cwd=self.folder)

    def install(self, *requirements):
        self.pip("install", "--no-compile", f"torch=={version('torch').partition('+')[0]}", *requirements)
        return self

    def serve(self, model, *flags):
        return live_server("--model", str(model), *flags, program=[self.folder / "bin/vox-tts"])


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def layers(wheel, tmp_path_factory):
    """Environments that hold dependencies alone. The first has those of the plain package."""
    base = Environment(tmp_path_factory.mktemp("base")).install(wheel)
    base.pip("uninstall", "--yes", "vox-tts")
    return [base]


@pytest.fixture
def install(wheel, layers, tmp_path):
    environment = Environment(tmp_path / "venv", layers[0])
    yield lambda extra="": environment.install(f"{wheel}{extra}")
    environment.pip("uninstall", "--yes", "vox-tts")
    layers.append(environment)


def transcribe(server, audio):
    return http.post(f"{server.url}/v1/audio/transcriptions", files={"file": audio})


def check_that_it_makes_a_book(environment, model, source):
    """From Python and from the shell, in the source's folder. The book has two chapters."""
    programs = environment.folder / "bin"
    subprocess.run([programs / "python", "-c", NARRATE, model, source.name], check=True, cwd=source.parent)
    flags = ["--model", model, "--device", "cpu", "--file", source.name, "-o", "said.m4b", "--loudness", "-18"]
    subprocess.run([programs / "vox-tts", "say", *flags], check=True, cwd=source.parent)
    for name in ("narrated.m4b", "said.m4b"):
        with av.open(source.with_name(name)) as book:
            assert book.metadata["title"] == "A Book"
            assert [chapter["metadata"]["title"] for chapter in book.chapters()] == ["One", "Two"]
            assert max(abs(frame.to_ndarray()).max() for frame in book.decode(audio=0)) > 0.03


@pytest.mark.slow
def test_the_round_trip_runs_from_the_wheel(wheel, tmp_path):
    """Over the development environment's libraries, whose link to the checkout is not followed from here."""
    installed = Environment(tmp_path / "venv", SimpleNamespace(packages=sysconfig.get_path("purelib")))
    installed.pip("install", "--no-deps", "--ignore-installed", wheel)
    (tmp_path / "cases.txt").write_text(SENTENCE)
    flags = "--serve piper --cases cases.txt --report report --asr-model openai/whisper-base --device cpu"
    subprocess.run([installed.folder / "bin/vox-tts", "roundtrip", *flags.split()], check=True, cwd=tmp_path)
    assert "1 passed" in (tmp_path / "report/report.html").read_text()
    where = [installed.folder / "bin/python", "-c", "import vox_serving; print(vox_serving.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, text=True).startswith(str(installed.packages))


@pytest.mark.release
def test_without_extras_it_speaks_and_each_feature_names_its_own(install, standin):
    plain = install()
    with plain.serve(standin) as server, talk(server, config={"max_new_tokens": 2}) as client:
        assert read_audio(post(server, input="Hello 你好。").content)[0].std() > 0.03
        client.say("Hello.")
        assert client.utterance().texts == ["Hello."]
        assert "[text]" in post(server, normalize=True).text
        assert "[asr]" in post(server, verify=True, max_new_tokens=None).text
        assert "[asr]" in transcribe(server, recording()).text
    for extra, flags in {"piper": ["piper"], "demo": [standin, "--demo"], "ray": [standin, "--replicas", "2"]}.items():
        with pytest.raises(RuntimeError, match=rf"\[{extra}\]"), plain.serve(*flags):
            pass


@pytest.mark.release
def test_a_book_from_the_wheel(install, terse_standin, tmp_path):
    source = tmp_path / "book.epub"
    source.write_bytes(make_epub([("One", "<h1>One</h1><p>It began.</p>"), ("Two", "<h1>Two</h1><p>It ended.</p>")]))
    check_that_it_makes_a_book(install(), terse_standin, source)


@pytest.mark.release
def test_a_book_from_a_git_url(layers, tmp_path):
    source = tmp_path / "book.md"
    source.write_text("---\ntitle: A Book\n---\n# One\n\nIt began.\n\n# Two\n\nIt ended.\n")
    installed = Environment(tmp_path / "venv", layers[0]).install(f"vox-tts[piper] @ {GIT_URL}")
    check_that_it_makes_a_book(installed, "piper", source)


@pytest.mark.release
def test_piper_alone(install, error_rate):
    with install("[piper]").serve("piper") as server:
        audio = post(server, input=SENTENCE, max_new_tokens=None).content
    assert error_rate(SENTENCE, *read_audio(audio)) < ONE_WORD


@pytest.mark.release
def test_text_alone(install, standin):
    with install("[text]").serve(standin) as server:
        assert (
            post(server, input="I have 2 pears.", normalize=True).content
            == post(server, input="I have two pears.").content
        )


@pytest.mark.release
def test_asr_alone_and_then_the_demo_which_includes_it(install, standin):
    with install("[asr]").serve(standin, "--asr-model", "openai/whisper-tiny") as server:
        assert "brown fox" in transcribe(server, (ROOT / "vox_tts/asr/known_good.opus").read_bytes()).json()["text"]
    with install("[demo]").serve(standin, "--demo") as server:
        assert "gradio" in http.get(server.url, follow_redirects=True).text


@pytest.mark.release
def test_ray_alone(install, standin):
    with install("[ray]").serve(standin, "--replicas", "2") as server:
        assert read_audio(post(server).content)[0].std() > 0.03


@pytest.mark.release
def test_all_from_a_git_url(layers, tmp_path):
    everything = Environment(tmp_path, *layers).install(f"vox-tts[all] @ {GIT_URL}")
    with everything.serve("piper", "--demo") as server:
        assert post(server, input="I have 2 pears.", normalize=True).status_code == 200
