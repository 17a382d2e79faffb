"""VoxCPM2 on a batched engine. Needs only torch, numpy, safetensors and tokenizers.

`engine` turns a segment into a `prompt`, and hands it to the `worker`'s thread. There the `scheduler` gives it a slot,
and the `runner` a row of the buffers in `state`, which `prefill` fills. Each `step`, replayed from `graphs` on CUDA,
makes a patch for every row, and a `channel` carries its audio back. `model/` is the maths, and `kernels/` the same
in Triton.
"""
