"""A bit-exact communication test of your own.

    mpirun -n 3 python -m mpi4py -m pytest --with-mpi -x test_my_frames.py

`-m mpi4py` ends the job when one rank fails, which would leave the others waiting.
"""

import pytest

import mpiqdcsg


@pytest.mark.mpi(min_size=3)
def test_each_neighbour_gets_nine_bits_in_two_bytes() -> None:
    # On the range [0, 7] the 3-bit grid is the whole numbers, which are sent as they are.
    gossip = mpiqdcsg.Gossip(graph="ring", dim=3, codec="random", bits=3, range=(0, 7))
    (me,) = gossip.agents

    heard = gossip.exchange([5, 1, me % 8])[me]

    assert len(heard) == 2
    for neighbour, frame in gossip.received[me].items():
        assert frame == int(f"101_001_{neighbour % 8:03b}_0000000", 2).to_bytes(2)
        assert mpiqdcsg.wire.unpack(frame, 3, 3).tolist() == [5, 1, neighbour % 8]
        assert heard[neighbour].tolist() == [5, 1, neighbour % 8]
    assert gossip.bits_per_link == 16
