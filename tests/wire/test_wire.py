import numpy as np
import plain
import pytest
from bitarray import bitarray
from hypothesis import given
from hypothesis import strategies as st

from mpiqdcsg import Field, InputError, wire
from mpiqdcsg.wire import frames


@pytest.mark.parametrize(
    ("bits", "codes", "frame"),
    [
        (1, [1], "80"),
        (1, [1, 0, 1, 1, 0, 0, 1, 0, 1, 1], "b2c0"),
        (2, [3, 0, 2, 1], "c9"),
        (3, [5, 1, 7], "a780"),
        (4, [1, 2, 15], "12f0"),
        (5, [31, 0, 21], "f82a"),
        (12, [0xABC, 0x123, 0xFFF], "abc123fff0"),
        (16, [1, 0xFF00], "0001ff00"),
        (17, [0x10001], "800080"),
        (32, [0xDEADBEEF, 1], "deadbeef00000001"),
    ],
)
def test_frames_worked_out_on_paper(bits, codes, frame):
    packed = wire.pack(codes, bits)
    assert isinstance(packed, bitarray)
    assert packed.tobytes().hex() == frame
    assert wire.unpack(bytes.fromhex(frame), len(codes), bits).tolist() == codes


@pytest.mark.parametrize("bits", range(1, 33))
def test_round_trip_with_zero_padding(bits):
    rng = np.random.default_rng(bits)
    for count in (1, 2, 7, 8, 9, 15, 100, 513, 1001):
        for codes in (rng.integers(0, 2**bits, count), np.full(count, 2**bits - 1)):
            frame = wire.pack(codes, bits)
            assert frame.tobytes() == plain.pack(codes, bits)
            assert np.array_equal(wire.unpack(frame, count, bits), codes)


@given(st.integers(1, 32), st.integers(1, 70), st.integers(1, 4), st.integers(0, 2**32))
def test_short_and_long_packing_agree(bits, count, rows, seed):
    # Bits above b must not reach the frame, or a codec could smuggle them.
    codes = np.random.default_rng(seed).integers(0, 2**32, (rows, count))
    expected = [plain.pack(row.astype(np.int64) % 2**bits, bits) for row in codes]
    for limit in (0, 10**6):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(frames, "SHORT_BITS", limit)
            packed = wire.Frames([(Field(count, bits),)], rows, 0)
        assert packed.short == bool(limit)
        [([field], pack)] = packed.packers
        field[:] = codes
        pack()
        packed.seal()
        assert [frame.tobytes() for frame in packed.outgoing] == expected


@given(st.binary(max_size=80), st.integers(-1, 90), st.integers(-1, 34))
def test_any_bytes_decode_or_are_refused(frame, count, bits):
    if count >= 1 and 1 <= bits <= 32 and len(frame) == (count * bits + 7) // 8:
        assert np.array_equal(wire.unpack(frame, count, bits), plain.unpack(frame, count, bits))
    else:
        with pytest.raises(InputError):
            wire.unpack(frame, count, bits)


@pytest.mark.parametrize("codes", [[4], [-1], [0.5], []])
def test_what_is_no_codeword_is_refused(codes):
    with pytest.raises(InputError):
        wire.pack(codes, 2)


@pytest.mark.parametrize("whole", [np.int8, np.uint8, np.int64, np.uint64])
def test_sizes_may_be_numpy_integers(whole):
    codes = list(range(300, 400))
    frame = wire.pack(codes, whole(9))
    assert frame == wire.pack(codes, 9)
    assert wire.unpack(frame, whole(100), whole(9)).tolist() == codes
