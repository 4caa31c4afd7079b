"""Periodic global averaging, in counted frames over the network's own links."""

from dataclasses import dataclass

from mpiqdcsg.controls.control import Build, Control, Step, around
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Algorithm, Array, Setup
from mpiqdcsg.tree import TreeReduce


@dataclass
class GlobalAveraging(Control):
    """After every `period` rounds, each agent takes the mean of all, in floats of `codec`."""

    period: int
    codec: str
    needs = "nudges"
    title = "--average-every"

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        algorithm, tree = build(setup), self.tree(setup)

        def wrapper(step: Step, k: int) -> None:
            step(k)
            if (k + 1) % self.period == 0:
                average(tree, algorithm.X, k)

        return around(algorithm, wrapper)

    def tree(self, setup: Setup) -> TreeReduce:
        channel = setup.open("average", codec=self.codec)
        try:
            return TreeReduce(setup, channel, channel)
        except InputError as error:
            raise InputError(f"{self.title}: {error}") from None


def average(tree: TreeReduce, X: Array, k: int) -> None:
    tree.reduce(X, k)
    X[tree.root] /= len(tree.depths)
    tree.broadcast(X, k)
