"""The page's theme, and its files in `browser/`."""

from pathlib import Path

import gradio as gr

_PAGE_SCRIPTS = ("network.js", "messages.js", "clip.js", "transcript.js", "draft.js", "words.js")


def read(name: str) -> str:
    return (Path(__file__).with_name("browser") / name).read_text(encoding="utf-8")


def head() -> str:
    """Return the page's scripts as HTML. Each is in braces, which give it a scope of its own."""
    return "".join("<script>{\n" + read(name) + "}</script>" for name in _PAGE_SCRIPTS)


def theme() -> gr.themes.Base:
    """Return Gradio's default theme, with every text at a contrast of 4.5 to 1 or more."""
    default = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    return default.set(
        body_text_color_subdued="*neutral_600",
        input_placeholder_color="*neutral_500",
        input_placeholder_color_dark="*neutral_400",
        color_accent="*primary_700",  # style.css has the dark one
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_dark="*primary_700",
        button_primary_background_fill_hover="*primary_800",
        button_primary_background_fill_hover_dark="*primary_800",
    )
