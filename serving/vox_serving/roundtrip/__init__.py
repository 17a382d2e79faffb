"""The parts of `vox-tts roundtrip`.

`cases` or `built_in` gives the texts. `judging` has each spoken, through `speaking`, and heard by Whisper.
The `results` may be compared with a `baseline`, and `report` writes them.
"""
