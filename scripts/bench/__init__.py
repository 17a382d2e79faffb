"""The parts of `benchmark.py`. Only `ours`, `makers`, `machine` and `overhead` need torch."""
