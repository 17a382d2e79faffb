"""The page's own HTML. Whatever a user, a model or the server wrote is escaped here."""

from collections.abc import Iterable
from html import escape
from typing import Any

from vox_demo.utterance import Utterance
from vox_demo.wording import reword
from vox_tts.asr.verdict import Verdict
from vox_tts.text.segmenting import join

_QUOTED_CHARACTERS = 200  # more than fit on the line
_TIMING_LABELS = {"word_timestamps": "the words' times"}


def status(health: dict[str, Any]) -> str:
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
    return f'<p class="note" dir="auto">{escape(text)}</p>' if text else ""


def problem(text: str) -> str:
    return f'<p class="problem" role="alert">{escape(text)}</p>'


def success(text: str, advice: Iterable[str] = ()) -> str:
    return f'<p class="success" role="status">{escape(text)}</p>{"".join(map(note, advice))}'


def result(utterance: Utterance, format: str) -> str:
    headers, rtf = utterance.headers, utterance.elapsed / utterance.audio_seconds
    figures = {
        "First audio": f"{utterance.first_audio * 1000:,.0f} ms",
        "RTF": f"{rtf:.3f}",
        "Length": f"{utterance.audio_seconds:.1f} s",
        "Seed": headers.get("x-seed", "none"),
        "Model": headers.get("x-model", "unknown"),
    }
    notes = [reword(warning, utterance.labels) for warning in headers.get("x-warning", "").split("; ") if warning]
    if utterance.streamed and rtf > 1:
        notes.append("This server is slower than real time, so a stream has pauses. Turn off Stream to avoid them.")
    file = f"speech/{utterance.token}/speech"
    offer = "Download" if utterance.complete else "Keep this part as"
    return (
        f'<p class="note spoken" dir="auto">{escape(str(utterance.body["input"])[:_QUOTED_CHARACTERS])}</p>'
        f'<audio controls preload="metadata" src="{file}.wav" aria-label="Play again"></audio>'
        f'<a class="download" href="{file}.{escape(format)}" download>{offer} {escape(format)}</a>'
        f"{note('' if utterance.complete else 'This is only the start of the speech: the rest was not made.')}"
        f"<dl>{''.join(f'<div><dt>{name}</dt><dd>{escape(value)}</dd></div>' for name, value in figures.items())}</dl>"
        f"{''.join(map(note, notes))}"
    )


def subtitles(utterance: Utterance) -> str:
    if not (utterance.complete and (words := utterance.words)):
        return ""
    if words.are_timed:
        link = '<a class="download" href="speech/{}/speech.{}" download>{}</a>'.format
        return f"<p>Subtitles {link(utterance.token, 'srt', 'SRT')} {link(utterance.token, 'vtt', 'WebVTT')}</p>"
    if not words.ended:
        return note("Whisper is timing the words, for the subtitles…")
    return note(words.problem and f"There are no subtitles. {reword(words.problem, _TIMING_LABELS)}")


def verdict(heard: str, verdict: Verdict) -> str:
    score, spans = verdict.score, []
    for span in score.difference:
        expected, found = escape(join(span.expected)), escape(join(span.heard))
        marked = [f"<{tag}>{words}</{tag}>" for tag, words in (("del", expected), ("ins", found)) if words]
        spans += marked if span.errors else [expected]
    summary = f"Passed: {score.error_rate:.0%} of {score.unit} differ" if verdict.passed else "Failed: "
    return (
        f'<p class="verdict"><b>{summary}{escape("; ".join(verdict.problems))}.</b></p>'
        f'<p class="note">Whisper heard</p><p class="heard" dir="auto">{escape(heard) or "No words."}</p>'
        '<p class="note">Against the text: <del>missed</del> <ins>heard instead</ins></p>'
        f'<p class="difference" dir="auto">{" ".join(spans)}</p>'
    )


def voices(stored: list[dict[str, Any]]) -> str:
    def item(voice: dict[str, Any]) -> str:
        kind = "designed" if voice.get("type") == "prompt" else "recorded"
        details = f"{kind} · {voice['seconds']:.1f} s"
        about = voice.get("speaker_description") or voice.get("ref_text") or ""
        return f"<li><div><b><bdi>{escape(voice['name'])}</bdi></b> <span>{details}</span></div>{note(about)}</li>"

    return f"<ul>{''.join(map(item, stored))}</ul>" if stored else note("No voices are stored yet.")
