"""Audio in and out: decoding reference clips; resampling and encoding speech."""
