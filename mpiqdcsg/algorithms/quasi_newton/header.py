"""The start of a frame down the tree: what the root has decided, and what it asks for next."""

from typing import NamedTuple

from mpiqdcsg.interfaces import Field
from mpiqdcsg.magnitudes import from_code, to_code

MOST_BITS = 24
WIDTHS = (1, 2, 5, 3, 13)
FIELD = Field(1, sum(WIDTHS))


class Header(NamedTuple):
    kept: int
    """Whether the trial is now the answer."""
    curvature: int
    """The next sweep's place in FACTOR_BITS."""
    step_bits: int
    extra_bits: int
    """For the next sweep's gradients, beyond the user's b."""
    slope: float
    """A bound on ‖∇f‖ at the answer."""

    def word(self) -> int:
        word, parts = 0, (*self[:-1], to_code(self.slope, WIDTHS[-1]))
        for part, width in zip(parts, WIDTHS, strict=True):
            word = word << width | int(part)
        return word

    @classmethod
    def of(cls, word: int) -> Header:
        kept, curvature, step, extra, slope = (
            word >> sum(WIDTHS[n + 1 :]) & (1 << width) - 1 for n, width in enumerate(WIDTHS)
        )
        return cls(kept, curvature, step, extra, from_code(slope, WIDTHS[-1]))
