"""The parts of `benchmark.py`. Only `ours`, `makers`, `machine` and `overhead` need torch.

A *subject* is something that speaks: our engine (`ours`), OpenBMB's package (`makers`) or a server (`remote`).
A *case* is a kind of voice and a number of streams, and a *wave* is that many requests, sent at once.

`workload` makes the requests, `runner` sends them, and `timeline` turns the arrival times into `results`,
which `report` prints and `plot` draws. `overhead` and `host` are two other measurements, which replace the cases.
"""
