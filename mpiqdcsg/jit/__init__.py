"""Kernels: functions that numba compiles on their first call, and keeps on disk.

Declaring a kernel does not import numba, so `--help` stays quick. A kernel allocates nothing: it
loops over arrays that its caller made. It may call other kernels. With NUMBA_DISABLE_JIT=1 they all
run as plain Python, where a debugger can step through them.
"""

from mpiqdcsg.jit.kernels import bound, inlined, intrinsic, kernel
from mpiqdcsg.jit.timing import compile_seconds
