"""The networks of `model/` in fused Triton kernels, on the same weights.

At start-up, `choice` decides which `cases` run fused. It asks for the card's `verdict`, which the `trial` reaches by
checking and timing `tiles` on `random_networks`. `networks` then builds the fused model from the kernels in `ops/`.

Only `ops/`, and the modules that run it, import Triton. Deciding whether to use the kernels does not.
"""
