"""Each kernel beside the function that launches it.

In a kernel, a name with a capital is a pointer and one in capitals a compile-time constant. Arithmetic is in fp32,
whatever is stored. No kernel is specialised on a number of rows, so a batch of a new size compiles nothing.
A side of 16 is the least that `tl.dot` takes, so whatever is shorter is padded to that, and masked.
"""
