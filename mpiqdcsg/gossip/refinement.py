"""A sum of Hessians, sent relative to the curvature that both ends of each link already hold.

Where a link holds BᵀB ≈ H, the matrix B⁻ᵀHB⁻¹ is well conditioned however bad H is, and so needs
few bits. Each sender also measures its own coding error, in case B is out of date.
"""

import math

import numpy as np

from mpiqdcsg.gossip.numbers import Factors
from mpiqdcsg.gossip.sweeps import Sweeps
from mpiqdcsg.interfaces import Array, Codes, Field, Prior
from mpiqdcsg.magnitudes import from_code, to_code

FIT = 0.2
"""The least eigenvalue of B⁻ᵀHB⁻¹, at a unit diagonal, that the codewords are made fine for."""
MOST_ERROR = 1e-3
"""Relative, along any direction."""
ERROR_BITS = 16


class Refinement:
    def __init__(self, sweeps: Sweeps, prior: Prior, slack: float, dim: int) -> None:
        self.sweeps, self.prior = sweeps, prior
        fit = FIT / (1 + (dim / 100) ** 2)  # the worst direction's error grows with the dimension
        self.coder = Factors(dim, sweeps.height, slack * fit / prior.least)
        self.fields = [Field(1, ERROR_BITS), Field(dim, 1), *self.coder.fields]
        """The error; which columns are not all 0; and the matrix."""

    def pays(self, fresh: Factors) -> bool:
        """Its verdict costs a frame down, and the damping must be lost beside H."""
        saved = sum(f.length for f in fresh.fields) - sum(f.length for f in self.fields)
        damping = 4 * self.sweeps.height * self.coder.damping
        return 8 * saved > ERROR_BITS and damping < self.prior.least * MOST_ERROR

    def up(self, k: int, H: Array) -> tuple[Array | None, float]:
        """At the root: the sum of its own H and all others, and a bound on its relative error."""
        tree = self.sweeps.tree
        own = dict(zip(tree.partition.agents.tolist(), H, strict=True))
        heard: dict[int, dict[int, tuple[Array, float]]] = {agent: {} for agent in own}

        def subtree(agent: int) -> tuple[Array, float]:
            children = [found for _, found in sorted(heard.pop(agent).items())]
            total = sum((below for below, _ in children), own[agent])
            return total, max((error for _, error in children), default=0.0)

        def encode(agents: Array, codes: Codes) -> None:
            for row, agent in enumerate(agents.tolist()):
                (total, error), frame = subtree(agent), [field[row : row + 1] for field in codes]
                B, ridge = self.prior.roots[agent], np.diag(self.coder.damping * total.diagonal())
                whitened = np.linalg.solve(B.T, np.linalg.solve(B.T, total + ridge).T)
                frame[1][0] = total.diagonal() > 0
                self.coder.encode(whitened[None], frame[2:])
                error += self._error(total, self._decoded(agent, frame))
                frame[0][0, 0] = to_code(error, ERROR_BITS)

        def decode(agents: Array, codes: Codes) -> None:
            for row, agent in enumerate(agents.tolist()):
                if (parent := int(tree.parents[agent])) in own:
                    frame = [field[row : row + 1] for field in codes]
                    error = from_code(frame[0][0, 0], ERROR_BITS)
                    heard[parent][agent] = self._decoded(agent, frame), error

        self.sweeps.up(k, self.fields, encode, decode)
        if not tree.holds_root:
            return None, math.nan
        total, error = subtree(tree.root)
        return total, 2 * error  # since least·diag(H) ⪯ H

    def _decoded(self, agent: int, frame: Codes) -> Array:
        B = self.prior.roots[agent] * frame[1][0]
        return B.T @ self.coder.decode(frame[2:])[0] @ B

    def _error(self, H: Array, coded: Array) -> float:
        """Relative to H + least·diag(H), since a subtree's H may be singular."""
        used = np.ix_(*2 * [H.diagonal() > 0])
        values, vectors = np.linalg.eigh(H[used] + self.prior.least * np.diag(H[used].diagonal()))
        if not (np.isfinite(coded).all() and (values > 0).all()):
            return math.inf
        root = vectors / np.sqrt(values)
        return float(np.abs(np.linalg.eigvalsh(root.T @ (coded - H)[used] @ root)).max(initial=0))
