import pytest

from vox_serving.roundtrip.cases import Case, read_cases
from vox_serving.roundtrip.errors import CannotJudgeError


@pytest.fixture
def read(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/me.wav").touch()

    def read(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_cases(tmp_path / name)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_are_read_however_they_were_saved(read, tmp_path, encoding, end):
    clip = tmp_path / "clips/me.wav"
    assert read("a.txt", f"Hello.{end}{end} {end}你好。{end}", encoding) == [
        Case("line 1", "Hello."),
        Case("line 4", "你好。"),
    ]
    line = '{"text": "A\u2028b.", "language": "en", "voice": null, "ref_audio": "clips/me.wav", "ref_text": "Me."}'
    for name in ("a.jsonl", "a.txt"):
        assert read(name, f"{end}{line}{end}", encoding) == [Case("line 2", "A\u2028b.", "en", None, clip, "Me.")]
    for name in ("meta.lst", "meta.txt"):
        assert read(name, f"a|Me.|clips/me.wav|One.{end}{end}b|Me.|{clip}|Two.|wavs/b.wav", encoding) == [
            Case("a", "One.", ref_audio=clip, ref_text="Me."),
            Case("b", "Two.", ref_audio=clip, ref_text="Me."),
        ]


def test_plain_lines_may_hold_phonemes_and_bars(read):
    assert [case.text for case in read("a.txt", "{ni3}好。\na|b|c|d")] == ["{ni3}好。", "a|b|c|d"]


@pytest.mark.parametrize(
    ("name", "line", "complaint"),
    [
        ("a.jsonl", '{"text": "Hi."', "not one JSON object"),
        ("a.jsonl", '"Hi."', "not one JSON object"),
        ("a.jsonl", '{"text": 3}', "text must be a string"),
        ("a.jsonl", '{"text": "Hi.", "ref_adio": "clips/me.wav"}', "'ref_adio' is not one of"),
        ("a.jsonl", '{"language": "en"}', "no text to speak"),
        ("a.jsonl", '{"text": "Hi.", "ref_audio": "you.wav"}', "no clip .*you.wav"),
        ("a.jsonl", '{"text": "Hi.", "name": "line 1"}', "also named"),
        ("meta.lst", "b|Me.|clips/me.wav", "not name|prompt_text"),
        ("a.txt", "...", "no text to speak"),
    ],
)
def test_a_bad_line_is_named_by_its_number(read, name, line, complaint):
    good = {"a.jsonl": '{"text": "Hi."}', "meta.lst": "a|Me.|clips/me.wav|Hi.", "a.txt": "Hi."}[name]
    with pytest.raises(CannotJudgeError, match=f"{name}, line 3: .*({complaint})"):
        read(name, f"{good}\r\n\r\n{line}\r\n")


def test_another_encoding_is_not_guessed(read):
    with pytest.raises(CannotJudgeError, match="Save it as UTF-8"):
        read("a.txt", "你好，这是一个测试程序。", "gb18030")


def test_a_style_and_markdown_are_not_expected_in_the_speech():
    assert Case("", "(an old man) See [the docs](https://example.com/a).").spoken == "See the docs."
