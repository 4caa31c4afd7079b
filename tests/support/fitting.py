"""Loads data in this process, for the tests of readers and linear models."""

import numpy as np
import pytest

from mpiqdcsg import build_network
from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip import TreeSums
from mpiqdcsg.problems.linear import load
from mpiqdcsg.transport import Comm, Partition

COMM = Comm.alone()


def partition(agents):
    network = build_network("path", agents=agents)
    return TreeSums(Partition(COMM, network.order), network)


def loaded(data, agents=3, names=None, intercept="penalized", **options):
    """By default with the objective that leaves unstandardized rows just as they were read."""
    names = names or [str(agent) for agent in range(agents)]
    return load(partition(len(names)), names, data=data, intercept=intercept, **options)


def whole(data, **options):
    return loaded(data, 1, standardize=False, **options)


def everywhere(problem, x):
    return np.tile(x, (len(problem.rows.counts), 1))


def mean_gradient(problem, x):
    return problem.exact_gradient(everywhere(problem, x)).mean(axis=0)


def notes(problem):
    return " ".join(problem.describe()["notes"])


def refused(data, *phrases, **options):
    with pytest.raises(InputError) as caught:
        loaded(data, **options)
    for phrase in phrases:
        assert phrase in str(caught.value)
