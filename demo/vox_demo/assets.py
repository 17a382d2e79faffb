"""The page's theme, and its files in `browser/`."""

from pathlib import Path

import gradio as gr

_PAGE_SCRIPTS = ("network.js", "clip.js", "transcript.js", "draft.js", "words.js")


def read(name: str) -> str:
    return (Path(__file__).with_name("browser") / name).read_text(encoding="utf-8")


def head() -> str:
    return "".join(f"<script>{{\n{read(name)}}}</script>" for name in _PAGE_SCRIPTS)  # a scope for each


def theme() -> gr.themes.Base:
    """Gradio's own, with every text at a contrast of 4.5 to 1 or more."""
    return gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]).set(
        body_text_color_subdued="*neutral_600",
        input_placeholder_color="*neutral_500",
        input_placeholder_color_dark="*neutral_400",
        color_accent="*primary_700",  # style.css has the dark one
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_dark="*primary_700",
        button_primary_background_fill_hover="*primary_800",
        button_primary_background_fill_hover_dark="*primary_800",
    )
