"""Flags that would otherwise be dropped in silence."""

import pytest

from vox_serving.cli import main


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("serve --lora a --lora b", "--lora"),
        ("say -f a.md --file b.md -o out.wav", "--file"),
        ("say Hi. --voice default --voice=nova -o out.wav", "--voice"),
        ("voices add me me.wav --consent a --consent b", "--consent"),
        ("voices list --voices-dir a --voices-dir b", "--voices-dir"),
        ("roundtrip --serve a --serve b", "--serve"),
        ("tune --device a --device b", "--device"),
        ("demo --port -1 --port -2", "--port"),
    ],
)
def test_a_second_value_is_an_error_that_names_the_flag(capsys, command, flag):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert f"{flag}: takes one value" in capsys.readouterr().err


@pytest.mark.parametrize(("flag", "value"), [("--lora", "anna"), ("--quantization", "int8"), ("--timesteps", "4")])
def test_with_url_a_flag_that_only_the_server_can_honour_is_an_error(capsys, flag, value):
    with pytest.raises(SystemExit, match="2"):
        main(["say", "Hi.", "-o", "out.wav", "--url", "http://127.0.0.1:9", flag, value])
    assert f"{flag} has no effect with --url" in capsys.readouterr().err
