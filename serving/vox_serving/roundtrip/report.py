"""A run as `results.json`, and as one page that holds its own audio."""

import base64
import html
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from vox_serving.roundtrip.results import Result, Run, Status, printable, totals
from vox_tts.asr.scoring import Span
from vox_tts.audio.decoding import Recording
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.utils.files import writing

_MANY_CASES = 200  # above this, the audio is kept at half the rate: a thousand cases of 5 s come to 27 MB
_ORDER: tuple[Status, ...] = ("failed", "passed", "skipped")
_EXIT_STYLES = ("passed", "failed", "skipped")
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
    """Audio waits on disk until the page is written, so that thousands of cases take little memory."""

    def __init__(self, folder: Path, cases: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._rate = 12_000 if cases > _MANY_CASES else 24_000
        self._audio = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}  # each case's offset and size in `_audio`

    def close(self) -> None:
        self._audio.close()

    def keep(self, result: Result, recording: Recording | None) -> None:
        if recording:
            mp3 = encode(recording.resampled(self._rate), FORMATS["mp3"], self._rate)
            self._places[result.name] = self._audio.tell(), self._audio.write(mp3)

    def write(self, run: Run) -> Path:
        with writing(self._folder / "results.json") as file:
            # A lone surrogate can't be UTF-8, and its backslash escape is the same in JSON.
            file.write(json.dumps(run.as_json(), ensure_ascii=False).encode(errors="backslashreplace"))
        with writing(page := self._folder / "report.html") as file:
            file.writelines(f"{part}\n".encode() for part in self._page(run))
        return page

    def _page(self, run: Run) -> Iterator[str]:
        yield f"{_HEAD}<title>Round trip: {run.headline}</title>"
        yield _summary(run)
        yield _LEGEND
        for status in filter(run.counts.get, _ORDER):
            yield f'<section class="{status}"><h2>{run.counts[status]} {status}</h2>'
            for result in sorted(run.results, key=lambda result: -result.errors / max(result.length, 1)):
                if result.status == status:
                    yield f"<article>{_case(result)}{self._player(result)}</article>"
            yield "</section>"

    def _player(self, result: Result) -> str:
        if result.name not in self._places:
            return ""
        offset, size = self._places[result.name]
        self._audio.seek(offset)
        source = f"data:audio/mpeg;base64,{base64.b64encode(self._audio.read(size)).decode()}"
        return f'<audio controls preload="none" aria-label="{_escape(result.name)}" src="{source}"></audio>'


def _escape(text: str) -> str:
    return html.escape(printable(" ".join(text.split())))


def _list(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{_escape(item)}</li>' for item in items)}</ul>" if items else ""


def _terms(terms: dict[str, str]) -> str:
    """The values are HTML."""
    return f"<dl>{''.join(f'<dt>{term}</dt><dd><bdi>{value}</bdi></dd>' for term, value in terms.items())}</dl>"


def _summary(run: Run) -> str:
    facts = {"Spoken by": ", ".join(run.models), "Heard by": run.recogniser, "Server": run.url, "Started": run.started}
    rows = "".join(
        f"<tr><td>{_escape(total.language)} <small>{total.metric}</small><td>{total.cases}"
        f"<td>{100 * total.rate:.2f} %<td>{100 * total.mean_rate:.2f} %"
        for total in totals(run.results)
    )
    return (
        f'<header class="{_EXIT_STYLES[run.exit_status]}"><small>Speech round trip</small>'
        f"<h1>{run.headline}</h1><p>{run.tally}</p>"
        + _list(list(filter(None, [run.stopped, *(run.regressions or ())])))
        + _terms({term: _escape(fact) for term, fact in facts.items() if fact})
        + (rows and f"<table><tr><th>Language<th>Cases<th>Overall<th>By case{rows}</table>")
        + "</header>"
    )


def _case(result: Result) -> str:
    terms, figures = {"Text": _escape(result.text)}, [result.language]
    if result.heard is not None:
        terms["Heard"] = _escape(result.heard) or "<small>nothing</small>"
        figures += [f"{result.seconds:.1f} s", result.figure]
    if result.errors:
        terms["Difference"] = " ".join(_marked_up(span, result.unit) for span in result.difference)
    heading = f"<h3><bdi>{_escape(result.name)}</bdi> <small>{_escape(' · '.join(filter(None, figures)))}</small></h3>"
    return heading + _list(list(result.reasons)) + _terms(terms)


def _marked_up(span: Span, unit: str) -> str:
    expected, heard = (_escape(" ".join(units)) for units in (span.expected, span.heard))
    if unit == "characters":
        expected, heard = (_SPACE_AMONG_CHARACTERS.sub("", text) for text in (expected, heard))
    if not span.errors:
        return expected
    return (expected and f"<del>{expected}</del>") + (heard and f"<ins>{heard}</ins>")
