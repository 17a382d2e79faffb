"""The parts of `scripts/asr_roundtrip.py`."""
