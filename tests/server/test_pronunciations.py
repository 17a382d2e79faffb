"""`pronunciations` and `inline_style`, on each way in."""

from dataclasses import replace

import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import talk
from helpers.wire import post
from vox_serving.cli import main
from vox_serving.pronunciations import read_pronunciations
from vox_tts import LoadError, SpeechRequest, Synthesizer

FILE = """\ufeff# Ours
SQL = sequel  # a comment

C# = C sharp
E=mc2 = energy
v2=version 2
重庆＝{chong2}{qing4}
um =
"""


class Noting(ScriptedEngine):
    async def start(self, segment, **options):
        self.last = segment
        return await super().start(replace(segment, text="0.2"), **options)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("list") / "words.txt").write_bytes(FILE.replace("\n", "\r\n").encode())
    return str(path)


@pytest.fixture(scope="module")
def server(file):
    with serving(engine := Noting(), pronunciations=file, inline_style=False) as running:
        running.noted = engine
        yield running


def said(server, *path, **fields):
    assert post(server, *path, **fields).status_code == 200
    return server.noted.last.text


def test_the_file(file):
    assert read_pronunciations(file) == {
        **{"SQL": "sequel", "C#": "C sharp", "E=mc2": "energy", "v2": "version 2"},
        **{"重庆": "{chong2}{qing4}", "um": ""},
    }


@pytest.mark.parametrize(
    ("line", "word", "replacement"),
    [
        *[
            (line, "Anna", "Ahna")
            for line in [
                '"Anna" = "Ahna"',
                '"Anna"="Ahna"  # hers',
                '"Anna" = Ahna',
                "'Anna' = 'Ahna'",
                "“Anna” -> “Ahna”",
                "‘Anna’ → ‘Ahna’",
                "「Anna」＝「Ahna」",
                "Anna => Ahna",
                "Anna=>Ahna",
                "Anna->Ahna",
            ]
        ],
        ('"um" => ""', "um", ""),
        ("um ->", "um", ""),
        ("E=mc2 => energy", "E=mc2", "energy"),
        ("=> = implies", "=>", "implies"),
        ("a -> b = a to b", "a -> b", "a to b"),
        ("p->q=p dot q", "p->q", "p dot q"),
        ("gt = > than", "gt", "> than"),
        ("'n' = and", "'n'", "and"),
        ('" = inches', '"', "inches"),
        ('"a" or "b" = either', '"a" or "b"', "either"),
        ('motto = "Be brief"', "motto", '"Be brief"'),
    ],
)
def test_arrows_and_quotes(tmp_path, line, word, replacement):
    path = tmp_path / "words.txt"
    path.write_text(line)
    assert read_pronunciations(str(path)) == {word: replacement}


@pytest.mark.parametrize(
    "line", ["SQL sequel", "=> sequel", '"" = a', "= sequel", f"a = {'b' * 201}"], ids=lambda line: line[:10]
)
def test_a_bad_line_is_named(tmp_path, capsys, line):
    (path := tmp_path / "words.txt").write_text(f"a = b\n\n{line}\n")
    with pytest.raises(LoadError, match=r"words\.txt, line 3"):
        read_pronunciations(str(path))
    assert main(["serve", "--port", "0", "--pronunciations", str(path)]) == 1
    assert "line 3" in capsys.readouterr().err


def test_a_requests_entries_win_and_come_before_numbers(server):
    assert said(server, input="I know **SQL** in C#.") == "I know sequel in C sharp."
    fields = {"pronunciations": {"sql": "S Q L"}, "normalize": True, "language": "en"}
    assert said(server, input="SQL v2.", **fields) == "S Q L version two."
    assert said(server, "/v1/audio/speech/batch", input=None, items=[{"input": "SQL."}], **fields) == "S Q L."


def test_live_text_shows_the_result(server):
    with talk(server, config={"pronunciations": {"New York": "the city"}}) as socket:
        socket.say("(Um.) SQL in New York. Yes.")
        assert socket.utterance().texts == ["sequel in the city.", "Yes."]


def test_ten_thousand_entries(server):
    entries = {f"word{number}": f"other {number}" for number in range(10_000)}
    assert said(server, input="A word9999.", pronunciations=entries) == "A other 9999."


@pytest.mark.parametrize(
    "entries",
    [["a"], {"a": 1}, {" ": "a"}, {"a" * 101: "b"}, {"a": "\ud800"}, {"\ud800": "a"}, {"a": "long " * 40}],
    ids=range(7),
)
def test_bad_entries_are_refused_by_name(server, entries):
    reply = post(server, input="a " * 100, pronunciations=entries)
    assert (reply.status_code, reply.json()["error"]["param"].partition(".")[0]) == (400, "pronunciations")


def test_a_request_overrides_the_servers_inline_style(server):
    assert said(server, input="(Mostly.) That is it.") == "Mostly. That is it."
    assert said(server, input="(Mostly.) That is it.", inline_style=True) == "That is it."
    assert said(server, input="(See the note).", inline_style=True) == "See the note."


def test_from_python():
    with Synthesizer(engine := Noting()) as tts:
        tts.speak(SpeechRequest("(So) SQL.", inline_style=False, pronunciations={"SQL": "sequel"}))
    assert (engine.last.text, engine.last.style) == ("So sequel.", "")


def test_from_say(server, tmp_path):
    (words := tmp_path / "words.txt").write_text("SQL = C#")
    flags = ["--url", server.url, "--pronunciations", str(words), "--no-inline-style", "-o", str(tmp_path / "a.wav")]
    assert main(["say", "(So) SQL in C# costs $a$.", *flags]) == 0
    assert server.noted.last.text == "So C# in C sharp costs a."
