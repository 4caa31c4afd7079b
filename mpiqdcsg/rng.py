"""Counter-based random numbers, keyed by seed, purpose, agent, round and coordinate.

There is no generator state, so nothing depends on the layout and a checkpoint has none to save:

    noise = rng.key(seed, "noise")
    rng.uniform(rng.stream(noise, agent, k), j)  # in a kernel
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from mpiqdcsg.jit import inlined, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)


def key(seed: int, purpose: str) -> int:
    """The key of one use of randomness in one run."""
    digest = hashlib.blake2b(f"{seed}/{purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def generator(key: int, agent: int = 0, k: int = 0) -> np.random.Generator:
    """A NumPy generator of its own for this key, agent and round, for use outside kernels."""
    return np.random.default_rng([key, agent, k])


@kernel
def word(stream: int, j: int) -> np.uint64:
    """Word j of a stream: 64 random bits, by Steele, Lea and Flood's SplitMix64."""
    z = np.uint64(stream) + np.uint64(j + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def stream(key: int, agent: int, k: int) -> int:
    """The stream of one agent, or link, in round k."""
    return np.int64(word(word(key, agent), k))  # type: ignore[arg-type,return-value]


@kernel
def skip(stream: int, count: int) -> int:
    """The stream without its first `count` words. A loop that skips one at a time, and reads only
    number 0, saves a multiplication, which vector units are slow at."""
    return np.int64(np.uint64(stream) + np.uint64(count) * _GOLDEN)  # type: ignore[return-value]


@kernel
def uniform(stream: int, j: int) -> float:
    """Number j of a stream, uniform on [0, 1) in steps of 2⁻⁵²."""
    # Random bits under the exponent of 1.0: every vector unit can do that, unlike a conversion.
    one_to_two = np.uint64(word(stream, j) >> np.uint64(12) | np.uint64(0x3FF << 52))
    return one_to_two.view(np.float64) - 1.0


@kernel
def below(stream: int, j: int, count: int) -> int:
    """Number j of a stream, uniform on 0 … count − 1."""
    return int(uniform(stream, j) * count)


@kernel
def fill_uniform(
    key: int, agents: NDArray[np.int64], k: int, first: int, out: NDArray[np.float64]
) -> None:
    """Numbers `first`, `first` + 1, … of each agent's stream in round k, as the rows of `out`."""
    for i in range(len(agents)):
        own = stream(key, agents[i], k)
        for j in range(out.shape[1]):
            out[i, j] = uniform(own, first + j)


@kernel
def fill_normal(stream: int, first: int, out: NDArray[np.float64]) -> None:
    """Standard normal numbers `first`, `first` + 1, … of a stream; `first` is even."""
    stream = skip(stream, first)
    for pair in range(out.size // 2):
        out[2 * pair], out[2 * pair + 1] = _box_muller(stream)
        stream = skip(stream, 2)
    if out.size % 2:
        out[out.size - 1] = _box_muller(stream)[0]


@inlined
def _box_muller(stream: int) -> tuple[float, float]:
    """The logarithm, sine and cosine are series, good to 10⁻¹³. Unlike the C library's they can be
    vectorised, and are bitwise reproducible."""
    bits = np.float64(1.0 - uniform(stream, 0)).view(np.int64)
    exponent = (bits - _ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # in [√½, √2)
    s, series = (mantissa - 1) / (mantissa + 1), 0.0
    for n in range(8):
        series = series * (s * s) + 1 / (15 - 2 * n)
    radius = math.sqrt(-2 * (np.int32(exponent) * math.log(2) + 2 * s * series))

    quarter, sine = (uniform(stream, 1) - 0.5) * (math.pi / 2), 1.0
    for n in range(6):
        sine = 1 - sine * (quarter * quarter) * (1 / ((12 - 2 * n) * (13 - 2 * n)))
    sine *= quarter
    cosine = math.sqrt(1 - sine * sine)
    for _ in range(2):
        sine, cosine = 2 * sine * cosine, (cosine - sine) * (cosine + sine)
    return radius * cosine, radius * sine
