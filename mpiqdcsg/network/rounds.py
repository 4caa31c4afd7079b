"""The network that every rank holds: plain arrays, and the weights of each round."""

from dataclasses import dataclass

from mpiqdcsg.interfaces import Array, Weights


@dataclass(frozen=True, eq=False)
class Network:
    names: list[str]
    sources: Array
    targets: Array
    directed: bool
    symmetric: bool
    period: int | None
    uptime: float
    order: Array
    parents: Array
    constants: dict[str, float]
    notes: list[str]
    fingerprint: str
    positions: Array | None
    cycle: Weights

    def weights(self, k: int) -> Weights:
        return self.cycle
