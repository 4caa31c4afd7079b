"""Catches a user's codec that leaves the sender's own numbers in place of decoded ones."""

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Codec, Piece


def checked_once(codec: Codec) -> Codec:
    """The codec, whose first `decode` must fill `piece.values`. One process would otherwise get
    exact values for no bits, since encoding and decoding share that memory."""
    decode = codec.decode

    def first(piece: Piece, k: int) -> None:
        del codec.decode
        values = piece.values
        values.fill(np.nan)
        decode(piece, k)
        if piece.values is not values or np.isnan(values).any():
            raise InputError(
                f"{type(codec).__name__}.decode must write every number of piece.values in place, "
                "as in `piece.values[...] = decoded`"
            )

    if codec.estimate is None:
        codec.decode = first  # type: ignore[method-assign]
    return codec
