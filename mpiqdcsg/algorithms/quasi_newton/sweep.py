"""Quantized quasi-Newton steps over a spanning tree. A round is one sweep, up and then down.

    up     each agent's gradient at the trial point u, summed in b-bit frames (`links`)
    root   keeps u as the answer or not, and chooses a step from the answer (`root`, `model`)
    down   that step in b-bit codewords, which every agent applies, the root too

Now and then the frames up carry curvature as well (`factors`, `schedule`). The frame down also
bounds ‖∇f‖ at the answer, so every agent can test it, and all hold the same one.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np

from mpiqdcsg.algorithms.preconditioning import PRECONDITION
from mpiqdcsg.algorithms.quasi_newton.header import FIELD, MOST_BITS, Header
from mpiqdcsg.algorithms.quasi_newton.links import Links, Sweep
from mpiqdcsg.algorithms.quasi_newton.root import Heard, Root
from mpiqdcsg.algorithms.quasi_newton.schedule import FACTOR_BITS, Schedule
from mpiqdcsg.algorithms.quasi_newton.variables import Space
from mpiqdcsg.interfaces import Algorithm, Array, Codes, Field, KeyedRows, Report, Setup
from mpiqdcsg.vectors import dots, norm, ratio

WIDEST, MOST_NUMBERS = 512, 3e7
"""Curvature is sent only up to this dimension, and this many agents × dimension²."""


class QuasiNewton(Algorithm):
    name = "quasi-newton"
    codec = "rotated"
    accepts = frozenset({"rotated"})
    tolerates = frozenset({"directed", "asymmetric", "l1", "bounds"})
    exact = needs_exact_gradients = True
    constants = PRECONDITION
    inherited = ("root.moves", "root.changes", "root.factor", "root.span")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        problem, agents, dim = self.problem, setup.partition.agents, self.problem.dim
        curved = dim <= WIDEST and setup.partition.total * dim**2 <= MOST_NUMBERS
        # Newton's steps would drift far along a flat direction, to a wild one of the optima.
        held = problem.penalty is not None and bool(problem.penalty.l1.any())
        curved = curved and (held or not problem.degenerate(setup.partition))
        self.sweeps, self.space = setup.sweeps(), Space(setup, rotated=curved)
        self.links = Links(self.sweeps, setup.codec(), self.space, agents, dim * curved)
        self.for_depth = max(0, self.sweeps.height.bit_length() - 4) // 2
        """More bits for each gradient, since the errors of many hops add up."""
        at_root = np.flatnonzero(agents == self.sweeps.root)
        quadratic = problem.columns is not None and problem.columns.quadratic
        self.schedule = Schedule(len(at_root), setup, self.sweeps.height, curved, quadratic)
        self.root = Root(self.space, len(at_root), dim * curved)

        # Every agent holds the same copy of these, so a rank keeps one, under the root's key.
        self.kept, self.trial = self.points = np.tile(self.space.of(setup.x0), (2, 1))
        first, bits = self.schedule.first(), self.setup.bits(0)
        header = Header(
            0,
            first,
            min(bits + (3 + self.schedule.spare_bits) * bool(first), MOST_BITS),
            0,
            math.inf,
        )
        self.told = np.array([header.word(), False])
        """The last header, and whether any curvature has been sent."""
        root = np.array([self.sweeps.root])
        shared = {"points": self.points, "told": self.told}
        self.state = {
            name: KeyedRows(root, values[None], len(at_root)) for name, values in shared.items()
        }
        self.state |= {
            f"root.{name}": KeyedRows(agents[at_root], values, len(at_root))
            for name, values in (self.root.state | self.schedule.state).items()
        }
        self.state |= self.links.state
        if setup.earlier and at_root.size and not first:
            self.root.inherit(setup.earlier, self.kept)

    def step(self, k: int) -> None:
        space, move = self.space, self.space.turned(self.trial - self.kept)
        header, curved = self.header, bool(self.told[1])
        moved, factor_bits = bool(move.any()), FACTOR_BITS[header.curvature]
        # A gradient that fails however short the step is, is at fault.
        G = space.gradients(self.trial, k, trial=norm(move) > 1e-9 * norm(self.trial) + 1e-30)
        H = space.hessians(self.trial, k, norm(move) or 1.0) if factor_bits else None
        # A convex function's slope over each half of a step is at most that at the half's end.
        halfway = space.gradients((self.kept + self.trial) / 2, k, trial=True) if moved else G
        rises = dots(G + halfway, np.broadcast_to(move, G.shape)) / 2
        spare = self.schedule.spare_bits * (curved or H is not None)
        up = min(self.setup.bits(k) + self.for_depth + max(header.extra_bits, spare), MOST_BITS)
        self.links.ascend(Sweep(k, move, rises, G, H, up, factor_bits, curved))

        coder, bits = self.links.coder, header.step_bits
        fields = [FIELD, *coder.fields(bits)] + [Field(len(move), 1)] * bool(space.penalty)
        word, *vector = self.sweeps.down(k, fields, partial(self._decide, k))
        self.told[:] = word[0, 0], self.links.curved
        if self.header.kept:
            self.kept[:] = self.trial
            self.links.accept()
        step = coder.decode(self.sweeps.root, k, bits, vector[:2])
        self.trial[:] = self.kept + space.turned(step, back=True)
        if penalty := space.penalty:  # coding must not shake a coordinate off its kink
            np.copyto(self.trial, penalty.nearest_kinks(self.trial), where=vector[2][0] == 1)
            self.trial[:] = penalty.prox(self.trial, 0.0)

    def continue_from(self, other: QuasiNewton) -> None:
        """Start at the answer to a like problem in the same variables, with its curvature."""
        if self.links.R.shape == other.links.R.shape:
            for name, rows in self.state.items():
                cast(KeyedRows, rows).values[...] = cast(KeyedRows, other.state[name]).values
        self.kept[:] = self.trial[:] = other.kept
        self.root.memory["longest"] = norm(self.kept) or 1.0
        self.schedule.history[:, 0] = 0
        self.schedule.spare_bits = self.schedule.free_bits  # a short way needs no fine steps

    @property
    def header(self) -> Header:
        return Header.of(int(self.told[0]))

    def answer(self) -> Array:
        return self.space.points(self.kept)

    def report(self) -> Report:
        slope, length = self.header.slope, norm(self.trial - self.kept)
        # With no step, the next sweep only makes the gradients more exact.
        return Report(slope, ratio(length, norm(self.kept)) if length or not slope else math.inf)

    def curvature(self) -> Mapping[int, Array]:
        if not self.told[1]:
            return {}
        back = self.space.in_problem(np.eye(self.problem.dim))
        return {agent: self.links.R[row] @ back for agent, row in self.links.rows.items()}

    def expected_rounds(self, tolerance: float) -> float:
        if self.schedule.possible:
            return -3 * math.log(tolerance)
        return -math.sqrt(self.condition) / 4 * math.log(tolerance)

    def _decide(self, k: int, codes: Codes) -> None:
        links, root, sweep = self.links, self.root, self.links.sweep
        row = links.rows[self.sweeps.root]
        heard = Heard(
            self.trial,
            sweep.move,
            *links.gradient(row),
            links.rise(row),
            None if sweep.H is None else links.hessian(row),
        )
        kept, step = root.decide(k, heard, self.kept, self._first_step(heard) if k == 0 else 0)
        links.coder.encode(step, self.sweeps.root, k, self.header.step_bits, codes[1:3])
        u = self.trial if kept else self.kept
        if penalty := self.space.penalty:
            target = u + self.space.turned(step, back=True)
            near = 1e-12 * norm(step) + 1e-15 * np.abs(target)
            codes[3][0] = np.abs(penalty.nearest_kinks(target) - target) <= near
        choice = self.schedule.next(k, root.bound, sweep.H is not None)
        bits = root.step_bits(u, step, self.setup.bits(k + 1), bool(choice))
        bits = min(bits + self.schedule.spare_bits * (links.curved or bool(choice)), MOST_BITS)
        if not kept:  # the step may have been too coarse
            bits = max(bits, min(self.header.step_bits + 1, MOST_BITS))
        slope = root.bound / self.setup.partition.total
        codes[0][0, 0] = Header(kept, choice, bits, root.extra_bits(heard), slope).word()

    def _first_step(self, heard: Heard) -> float:
        """Its length. Preconditioned curvatures are at most 1 on average."""
        if self.problem.columns is not None and self.setup.constants["precondition"]:
            return 0.5 * norm(heard.gradient) / self.setup.partition.total
        return 0.05 * (norm(self.kept) or 1.0)
