"""Whisper over audio of any length, and how far what it hears is from the text. It needs the `asr` extra."""
