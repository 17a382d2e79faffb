"""Speech recognition with Whisper: transcripts, word times, and judging speech against its text.

It needs the `asr` extra. `recogniser.Recogniser` transcribes and aligns, and `verdict.judge` passes or fails speech.

- `recogniser` queues the calls, and cuts their audio into `windows`. `transcriber` decodes a batch of those with one of
  the `whisper_models`, and has `aligner` time the words. `loading` chooses the model and its device.
- `verdict` weighs the transcript, by `normalizing` and `scoring`, and the sound, by `flaws`. `languages` tells where a
  transcript is too poor to judge by.
"""
