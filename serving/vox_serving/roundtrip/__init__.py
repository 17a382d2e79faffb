"""The parts of `vox-tts roundtrip`."""
