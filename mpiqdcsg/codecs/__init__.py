"""One file per codec. Each documents its frame to the bit."""

from collections.abc import Mapping
from functools import partial

from mpiqdcsg import plugins
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Codec

ALL = plugins.discover(__name__, Codec)  # type: ignore[type-abstract]
find = partial(plugins.find, Codec, ALL)  # type: ignore[type-abstract]


def bit_plan(codec: type[Codec], first: int | None, changes: Mapping[str, int]) -> dict[int, int]:
    """b from each round at which it changes."""
    name = getattr(codec, "name", codec.__name__)
    if not codec.bits and (first is not None or changes):
        takers = ", ".join(other.name for other in ALL.values() if other.bits)
        raise InputError(f"the codec {name} has no --bits to set. These do: {takers}.")
    bits = {0: codec.default_bits if first is None else first}
    bits |= {int(k): b for k, b in changes.items()}
    if codec.bits and not all(b in codec.bits for b in bits.values()):
        raise InputError(f"the codec {name} takes {codec.bits[0]} to {codec.bits[-1]} bits")
    return bits


def bits_in_round(plan: Mapping[int, int], k: int) -> int:
    """b in round k, from a `bit_plan`."""
    return plan[max(since for since in plan if since <= k)]
