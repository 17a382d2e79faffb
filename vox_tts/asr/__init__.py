"""Speech recognition with Whisper: transcripts, word times, and judging speech against its text.

It needs the `asr` extra. `recogniser.Recogniser` transcribes and aligns, and `verdict.judge` passes or fails speech.
"""
