"""The one rule for the page's errors: each goes when its cause does."""

from typing import Any

from vox_demo.controls import Controls
from vox_demo.events import Blocks, in_browser
from vox_demo.wording import Cause


def drop_outdated_messages(ui: Controls) -> None:
    """Add the listeners that take errors away. Add them first, or one could take a newer error than its trigger."""
    everywhere = [ui.message, ui.clip_note, ui.transcript_note, ui.verdict]
    form = [control.change for control in [*ui.draft, ui.chosen] if control is not ui.transcript_origin]
    _drop("key", [ui.key.change], everywhere)
    _drop("server", [ui.player.retry], everywhere)
    _drop("form", form, [ui.message])
    # Gradio's own messages, which are all about a clip that it refused.
    close_toasts = "clip => { if (clip) document.querySelectorAll('.toast-close').forEach(button => button.click()); }"
    in_browser([ui.clip.change], close_toasts, [ui.clip], [])


def _drop(cause: Cause, triggers: list[Any], places: Blocks) -> None:
    updates = f"messages.without('{cause}', places)"
    if len(places) == 1:  # Gradio takes a lone output bare
        updates += "[0]"
    in_browser(triggers, f"(...places) => {updates}", places, places)
