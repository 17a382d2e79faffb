"""The networks of `model/` in fused Triton kernels, on the same weights.

Only `ops/`, and the modules that run it, import Triton. Deciding whether to use the kernels does not.
"""
