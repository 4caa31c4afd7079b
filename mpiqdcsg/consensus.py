"""CHOCO-Gossip (Koloskova, Stich and Jaggi, ICML 2019), which keeps the agents' mean:

H ← H + C(X − H)           the frames
X ← X − γ (I − A) H
"""

from typing import Any

from mpiqdcsg.interfaces import Array, Opener
from mpiqdcsg.vectors import axpy


class ChocoGossip:
    """Without `difference`, the frames code X itself, which suits a fine codec."""

    def __init__(self, open: Opener, name: str, difference: bool = True, **options: Any) -> None:
        self.channel = open(name, difference=difference, contract=True, **options)
        self.gamma = 1 - self.channel.error
        """The theorem's γ is too small to use. The paper's tuned ones are near the codec's δ."""

    def mix(self, X: Array, k: int, gamma: float) -> None:
        self.channel.send(X, k)
        axpy(X, -gamma, self.channel.disagreement())
