import pytest

from helpers.humming import Humming
from helpers.scripted import serving


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def engine():
    return Humming()


@pytest.fixture
def humming_model(engine, monkeypatch):
    """Has `say` load `engine`, whatever the model's name."""
    monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: engine)


@pytest.fixture(params=["local", "url"])
def way(request, engine, tmp_path):
    """The flags for speaking on `engine`: directly, or through a server."""
    if request.param == "local":
        yield []
    else:
        with serving(engine, voices_dir=str(tmp_path / "remote")) as server:
            yield ["--url", server.url]
