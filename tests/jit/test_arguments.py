"""Machine code is run only on arguments like those that it was compiled for."""

import pickle
import sys

import numpy as np
import pytest

from mpiqdcsg.jit import kernel

LARGE = np.ones(1_000_000)


@kernel
def weighted(X):
    total = 0.0
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            total += (1 + i + 10 * j) * X[i, j]
    return total


@kernel
def same(value):
    return value


@kernel
def fill(x, value):
    for j in range(len(x)):
        x[j] = -1 if value is None else value


class Subclass(np.ndarray):
    pass


def test_arrays_of_every_layout_and_type_take_turns():
    X = np.arange(24.0).reshape(4, 6) ** 2
    arrays = [X, X.T, X[::-1, 1::2], X[:1], X[:0], np.broadcast_to(X[1], (3, 6)), X.view(Subclass)]
    arrays += [X.astype(kind) for kind in (np.float32, np.int64, np.longlong, np.uint16, bool)]
    arrays += [pickle.loads(pickle.dumps(X))]  # an equal dtype that is another object
    for given in arrays * 2:
        i, j = np.indices(given.shape)
        assert weighted(given) == ((1 + i + 10 * j) * given).sum()


def test_numbers_keep_their_value_and_kind():
    numbers = [3, -(2**63), 2.5, True, False, None, np.uint64(2**64 - 1), np.int16(-5)]
    numbers += [np.float32(0.1), np.float64(-0.0), np.True_, np.uint32(2**32 - 1)]
    for given in numbers * 2:
        assert repr(same(given)) == repr(given.item() if isinstance(given, np.generic) else given)
    with pytest.raises(OverflowError):
        same(2**63)


def test_what_does_not_fit_is_refused_even_after_a_call_that_did():
    fill(x := np.zeros(3), 2.0)
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    for arguments in (frozen, 2.0), (np.zeros(3, ">f8"), 2.0), (x,), (x, 2.0, 1), (x, "2"):
        with pytest.raises(Exception, match=r"readonly|>f8|arg|not str"):
            fill(*arguments)
    assert x.tolist() == [2] * 3 and not frozen.any()
    fill(x, None)
    assert x.tolist() == [-1] * 3


def test_calls_leak_no_references():
    x, value = np.zeros(3), 1234.5
    fill(x, value), fill(x, 1)
    before = [*map(sys.getrefcount, (x, value, x.dtype))]
    for _ in range(1000):
        fill(x, value), fill(x, 1)
    assert [*map(sys.getrefcount, (x, value, x.dtype))] == before


@pytest.mark.parametrize(
    "function",
    [lambda x: x.reshape(-1)[0], lambda x: LARGE[int(x[0, 0])]],
    ids=["helper", "address"],
)
def test_a_kernel_that_a_later_process_could_not_link_is_refused(function):
    with pytest.raises(TypeError, match="only numba can link"):
        kernel(function)(np.zeros((2, 2)))
