"""The values of `--lora`, and of its variable."""

from pathlib import Path

import pytest

from vox_serving.settings import Settings
from vox_tts import LoadError, Synthesizer
from vox_tts.voices.loras import parse_loras


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("argument", "common", "named"),
    [
        (None, None, {}),
        ("runs/lr=1e-4/latest", "runs/lr=1e-4/latest", {}),
        (Path("lr=1e-4"), "lr=1e-4", {}),
        ("anna=runs/lr=1e-4", None, {"anna": "runs/lr=1e-4"}),
        (["Old man =a", Path("all"), "安娜=b"], "all", {"Old man": "a", "安娜": "b"}),
        ({"anna": Path("a")}, None, {"anna": "a"}),
    ],
)
def test_a_value_is_a_folder_or_a_name_and_a_folder(argument, common, named):
    assert parse_loras(argument) == (common, named)


@pytest.mark.parametrize("folder", ["lr=1e-4", "lr=1e-4,bs=8/latest", "a,b"])
def test_a_folder_that_exists_is_never_split(folder, monkeypatch):
    Path(folder).mkdir(parents=True)
    monkeypatch.setenv("VOX_TTS_LORA", folder)
    for settings in (Settings(), Settings(lora=[folder])):
        assert parse_loras(settings.lora) == (folder, {})


def test_the_variable_holds_several_between_commas(monkeypatch):
    monkeypatch.setenv("VOX_TTS_LORA", "all,anna=a, bob=runs/b,")
    assert parse_loras(Settings().lora) == ("all", {"anna": "a", "bob": "runs/b"})


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        (["a", "b"], "one value without a name, and was given a and b"),
        (["anna=a", "ＡＮＮＡ=b"], "ＡＮＮＡ=b: another LoRA has that name"),
        ({"anna": "a", "Anna ": "b"}, "another LoRA has that name"),
        ("=a", "1 to 100 characters"),
        ("x" * 300 + "=a", "1 to 100 characters"),
        ("an\nna=a", "one line"),
        ("Default=a", "default is taken"),
        ("anna,bob=a", "can't have a comma"),
        ("anna=", "the folder is missing"),
        ("TTS-1=a", "when they want the base model"),
        ("voxcpm2=a", "when they want the base model"),
    ],
)
def test_a_bad_value_is_refused_before_the_model_is_looked_for(argument, cause):
    with pytest.raises(LoadError, match=cause):
        Synthesizer.load("./missing", lora=argument)


def test_the_served_models_own_name_is_refused():
    assert parse_loras("tuned=a").named == {"tuned": "a"}
    with pytest.raises(LoadError, match="when they want the base model"):
        parse_loras("tuned=a", model="checkpoints/Tuned/")
