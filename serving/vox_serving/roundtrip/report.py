"""A run as `results.json`, and as one page that holds its own audio."""

import base64
import html
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from vox_serving.roundtrip.results import COULD_NOT_JUDGE, FAILED, PASSED, Result, Run, Status, printable, totals
from vox_tts.asr.scoring import DiffSpan
from vox_tts.audio.decoding import Recording
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.utils.files import writing

_MANY_CASES = 200  # above this, the audio is kept at half the rate: a thousand cases of 5 s come to 27 MB
_ORDER: tuple[Status, ...] = ("failed", "passed", "skipped")
_HEADER_CLASSES = {PASSED: "passed", FAILED: "failed", COULD_NOT_JUDGE: "skipped"}
_SPACE_AMONG_CHARACTERS = re.compile("(?<![a-z]) (?![a-z])")

_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; media-src data:; style-src 'unsafe-inline'">
<style>
{Path(__file__).with_suffix(".css").read_text()}</style>
"""
_LEGEND = (
    "<p><small>Differences are shown after normalizing: <del>in the text, but not heard</del> and "
    "<ins>heard, but not in the text</ins>.</small></p>"
)


class Report:
    """Writes a run into a folder. Audio waits on disk until then, so that thousands of cases take little memory."""

    def __init__(self, folder: Path, cases: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._rate = 12_000 if cases > _MANY_CASES else 24_000
        self._audio = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}  # each case's offset and size in `_audio`

    def close(self) -> None:
        self._audio.close()

    def keep_audio(self, name: str, recording: Recording) -> None:
        """Keep a case's speech, as mp3, for its player on the page."""
        mp3 = encode(recording.resampled(self._rate), FORMATS["mp3"], self._rate)
        self._places[name] = (self._audio.tell(), len(mp3))
        self._audio.write(mp3)

    def write(self, run: Run) -> Path:
        """Write `results.json` and `report.html`, and return the path of the page."""
        with writing(self._folder / "results.json") as file:
            # A lone surrogate can't be UTF-8, and its backslash escape is the same in JSON.
            file.write(json.dumps(run.as_json(), ensure_ascii=False).encode(errors="backslashreplace"))
        page = self._folder / "report.html"
        with writing(page) as file:
            file.writelines(f"{part}\n".encode() for part in self._page(run))
        return page

    def _page(self, run: Run) -> Iterator[str]:
        yield f"{_HEAD}<title>Round trip: {run.headline}</title>"
        yield _summary(run)
        yield _LEGEND
        worst_first = sorted(run.results, key=lambda result: result.errors / max(result.length, 1), reverse=True)
        for status in _ORDER:
            results = [result for result in worst_first if result.status == status]
            if not results:
                continue
            yield f'<section class="{status}"><h2>{len(results)} {status}</h2>'
            for result in results:
                yield f"<article>{_case(result)}{self._player(result.name)}</article>"
            yield "</section>"

    def _player(self, name: str) -> str:
        if name not in self._places:
            return ""
        offset, size = self._places[name]
        self._audio.seek(offset)
        mp3 = self._audio.read(size)
        source = f"data:audio/mpeg;base64,{base64.b64encode(mp3).decode()}"
        return f'<audio controls preload="none" aria-label="{_escape(name)}" src="{source}"></audio>'


def _summary(run: Run) -> str:
    """Return the page's header: the outcome, why the run stopped or what got worse, who took part, and the totals."""
    remarks = []
    if run.stopped:
        remarks.append(run.stopped)
    remarks.extend(run.regressions or ())
    facts = {"Spoken by": ", ".join(run.models), "Heard by": run.recogniser, "Server": run.url, "Started": run.started}
    parts = [
        f'<header class="{_HEADER_CLASSES[run.exit_status]}"><small>Speech round trip</small>',
        f"<h1>{run.headline}</h1><p>{run.tally}</p>",
        _bullets(remarks),
        _definitions({term: _escape(fact) for term, fact in facts.items() if fact}),
        _totals_table(run),
        "</header>",
    ]
    return "".join(parts)


def _totals_table(run: Run) -> str:
    rows = ""
    for total in totals(run.results):
        rows += f"<tr><td>{_escape(total.language)} <small>{total.metric}</small><td>{total.cases}"
        rows += f"<td>{100 * total.rate:.2f} %<td>{100 * total.mean_rate:.2f} %"
    if not rows:
        return ""
    return f"<table><tr><th>Language<th>Cases<th>Overall<th>By case{rows}</table>"


def _case(result: Result) -> str:
    """Return a case's heading, why it did not pass, its text, and what was heard."""
    terms = {"Text": _escape(result.text)}
    figures = [result.language]
    if result.heard is not None:
        terms["Heard"] = _escape(result.heard) or "<small>nothing</small>"
        figures += [f"{result.seconds:.1f} s", result.error_rate_text]
    if result.errors:
        terms["Difference"] = " ".join(_marked_up(span, result.unit) for span in result.difference)
    subheading = " · ".join(figure for figure in figures if figure)
    heading = f"<h3><bdi>{_escape(result.name)}</bdi> <small>{_escape(subheading)}</small></h3>"
    return heading + _bullets(result.reasons) + _definitions(terms)


def _marked_up(span: DiffSpan, unit: str) -> str:
    expected = _joined(span.expected, unit)
    heard = _joined(span.heard, unit)
    if not span.errors:
        return expected
    marked = ""
    if expected:
        marked += f"<del>{expected}</del>"
    if heard:
        marked += f"<ins>{heard}</ins>"
    return marked


def _joined(units: Sequence[str], unit: str) -> str:
    """Return scored words or characters as HTML. Among characters, only Latin words get spaces."""
    text = _escape(" ".join(units))
    if unit == "characters":
        return _SPACE_AMONG_CHARACTERS.sub("", text)
    return text


def _bullets(texts: Sequence[str]) -> str:
    if not texts:
        return ""
    items = "".join(f"<li>{_escape(text)}</li>" for text in texts)
    return f"<ul>{items}</ul>"


def _definitions(terms: dict[str, str]) -> str:
    """Return a description list. The values must already be HTML."""
    items = "".join(f"<dt>{term}</dt><dd><bdi>{value}</bdi></dd>" for term, value in terms.items())
    return f"<dl>{items}</dl>"


def _escape(text: str) -> str:
    """Return any text as one line of harmless HTML."""
    return html.escape(printable(" ".join(text.split())))
