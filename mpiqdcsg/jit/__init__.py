"""Kernels: functions that numba compiles on their first call, and whose machine code is kept.

A kernel takes arrays, numbers and None. It allocates nothing: it loops over arrays that its caller
made. It may call other kernels. With NUMBA_DISABLE_JIT=1 they all run as plain Python, where a
debugger can step through them.

numba is imported only to compile, for importing it would be a third of every rank's start. So its
own dispatcher and cache are not used. `entry` checks a call's arguments, `cache` keeps the machine
code, and `loader` makes a Python function of it.
"""

from mpiqdcsg.jit.kernels import inlined, intrinsic, kernel
from mpiqdcsg.jit.timing import compile_seconds
