"""The page's own HTML. Whatever a user, a model or the server wrote is escaped here."""

from collections.abc import Iterable
from html import escape
from typing import Any

from vox_demo.utterance import Utterance
from vox_demo.wording import LABELS, Cause, Labels, cause_of, explain, reword
from vox_tts.asr.scoring import DiffSpan
from vox_tts.asr.verdict import Verdict
from vox_tts.errors import VoxError
from vox_tts.text.writing_systems import join

_QUOTED_CHARACTERS = 200  # more than fit on the line
_TIMING_LABELS = {"word_timestamps": "the words' times"}
_TOO_SLOW = "This server is slower than real time, so a stream has pauses. Turn off Stream to avoid them."


def status(health: dict[str, Any]) -> str:
    """Return the page's heading, with what the server is running or why it is not."""
    match health:
        case {"status": "ok", "model": model} if model.startswith("piper:"):
            text = f"Speaking with <b>{escape(model)}</b>, a small voice for the CPU. It is not VoxCPM2."
        case {"status": "ok", "model": model}:
            text = f"Speaking with <b>{escape(model)}</b> on {escape(str(health.get('device', 'the server')))}."
        case {"status": "loading"}:
            text = "The model is loading. This page will wake up when it is ready."
        case _:
            text = escape(str(health.get("reason")))
    return f'<h1>vox-tts</h1><p role="status">{text}</p>'


def note(text: str) -> str:
    """Return a quiet paragraph, or nothing for an empty text."""
    if not text:
        return ""
    return f'<p class="note" dir="auto">{escape(text)}</p>'


def notes(texts: Iterable[str]) -> str:
    return "".join(note(text) for text in texts)


def problem(text: str, cause: Cause) -> str:
    return f'<p class="problem" role="alert" data-cause="{cause}">{escape(text)}</p>'


def failure(error: VoxError, labels: Labels = LABELS) -> str:
    return problem(explain(error, labels), cause_of(error))


def success(text: str, advice: Iterable[str] = ()) -> str:
    return f'<p class="success" role="status">{escape(text)}</p>{notes(advice)}'


def result(utterance: Utterance, format: str) -> str:
    """Return what is shown of a speech that has ended: its text, a player, the download, figures and warnings."""
    quote = escape(utterance.text[:_QUOTED_CHARACTERS])
    offer = "Download" if utterance.complete else "Keep this part as"
    parts = [
        f'<p class="note spoken" dir="auto">{quote}</p>',
        f'<audio controls preload="metadata" src="{_file_url(utterance, "wav")}" aria-label="Play again"></audio>',
        _download_link(utterance, format, f"{offer} {format}"),
    ]
    if not utterance.complete:
        parts.append(note("This is only the start of the speech: the rest was not made."))
    parts.append(_figures(utterance))
    for warning in utterance.headers.get("x-warning", "").split("; "):
        if warning:
            parts.append(note(reword(warning, utterance.labels)))
    if utterance.streamed and utterance.rtf > 1:
        parts.append(note(_TOO_SLOW))
    return "".join(parts)


def _file_url(utterance: Utterance, extension: str) -> str:
    return f"speech/{utterance.token}/speech.{escape(extension)}"


def _download_link(utterance: Utterance, extension: str, label: str) -> str:
    return f'<a class="download" href="{_file_url(utterance, extension)}" download>{escape(label)}</a>'


def _figures(utterance: Utterance) -> str:
    figures = {
        "First audio": f"{utterance.first_audio * 1000:,.0f} ms",
        "RTF": f"{utterance.rtf:.3f}",
        "Length": f"{utterance.audio_seconds:.1f} s",
        "Seed": utterance.headers.get("x-seed", "none"),
        "Model": utterance.headers.get("x-model", "unknown"),
    }
    items = "".join(f"<div><dt>{name}</dt><dd>{escape(value)}</dd></div>" for name, value in figures.items())
    return f"<dl>{items}</dl>"


def subtitles(utterance: Utterance) -> str:
    """Return the links to a complete speech's subtitles, or why there are none."""
    words = utterance.words
    if not utterance.complete or not words:
        return ""
    if words.are_timed:
        srt = _download_link(utterance, "srt", "SRT")
        vtt = _download_link(utterance, "vtt", "WebVTT")
        return f"<p>Subtitles {srt} {vtt}</p>"
    if not words.ended:
        return '<p class="note" data-cause="timing">Whisper is timing the words, for the subtitles…</p>'
    if words.problem:
        return note(f"There are no subtitles. {reword(words.problem, _TIMING_LABELS)}")
    return ""


def verdict(heard: str, verdict: Verdict) -> str:
    """Return whether the speech passed, what Whisper heard, and how that differs from the text."""
    score = verdict.score
    if verdict.passed:
        summary = f"Passed: {score.error_rate:.0%} of {score.unit} differ"
    else:
        summary = "Failed: " + "; ".join(verdict.problems)
    difference = " ".join(_marked_up(span) for span in score.difference)
    return (
        f'<p class="verdict"><b>{escape(summary)}.</b></p>'
        '<p class="note">Whisper heard</p>'
        f'<p class="heard" dir="auto">{escape(heard) or "No words."}</p>'
        '<p class="note">Against the text: <del>missed</del> <ins>heard instead</ins></p>'
        f'<p class="difference" dir="auto">{difference}</p>'
    )


def _marked_up(span: DiffSpan) -> str:
    expected = escape(join(span.expected))
    heard = escape(join(span.heard))
    if not span.errors:
        return expected
    parts = []
    if expected:
        parts.append(f"<del>{expected}</del>")
    if heard:
        parts.append(f"<ins>{heard}</ins>")
    return " ".join(parts)


def voices(stored: list[dict[str, Any]]) -> str:
    """Return the list of stored voices."""
    if not stored:
        return note("No voices are stored yet.")
    items = "".join(_voice(voice) for voice in stored)
    return f"<ul>{items}</ul>"


def _voice(voice: dict[str, Any]) -> str:
    kind = "designed" if voice.get("type") == "prompt" else "recorded"
    details = f"{kind} · {voice['seconds']:.1f} s"
    about = voice.get("speaker_description") or voice.get("ref_text") or ""
    name = escape(voice["name"])
    heading = f"<div><button><b><bdi>{name}</bdi></b></button> <span>{details}</span></div>"
    return f'<li data-name="{name}">{heading}{note(about)}</li>'
