"""An exponential that is bitwise the same in a vector unit as outside it, unlike a library's."""

import math

import numpy as np

from mpiqdcsg.jit import kernel

_LOG2_E = 1 / math.log(2)
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52
_C = tuple(1 / math.factorial(power) for power in range(14))


@kernel
def exp(z: float) -> float:
    """eᶻ for z ≤ 0, as 2ⁿ·eʳ with |r| ≤ ½ ln 2. Below −708 it stays at e⁻⁷⁰⁸."""
    z = -708.0 if z < -708.0 else z
    shifted = z * _LOG2_E + _ROUNDER  # n is now in the low bits
    n = shifted - _ROUNDER
    r = z - n * _LN2_HIGH - n * _LN2_LOW
    # Taylor's series in Estrin's order, whose chain of dependent steps is short.
    r2 = r * r
    r4 = r2 * r2
    low = (_C[2] + _C[3] * r) + (_C[4] + _C[5] * r) * r2
    middle = (_C[6] + _C[7] * r) + (_C[8] + _C[9] * r) * r2
    high = (_C[10] + _C[11] * r) + (_C[12] + _C[13] * r) * r2
    series = 1.0 + (r + r2 * (low + middle * r4 + high * (r4 * r4)))
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
