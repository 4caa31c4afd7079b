"""The X at which a user's algorithm may ask for gradients."""

import numpy as np
import pytest

from mpiqdcsg import Algorithm, InputError, Objective, solve

PROBLEMS = {
    "paper": {},
    "rows": {"data": "sklearn:iris"},
    "sampled rows": {"data": "sklearn:iris", "batch": 2},
    "gram": {"data": "sklearn:diabetes"},
    "objective": {"objective": lambda agent, agents: Objective(4, lambda x: x - agent)},
}


def descended(problem, point):
    class Descent(Algorithm):
        name = "descent"

        def step(self, k):
            self.X -= 0.1 * self.problem.gradient(point(self.X), k)

    return solve(algorithm=Descent, agents=5, iterations=4, **PROBLEMS[problem]).solution


@pytest.mark.parametrize("problem", PROBLEMS)
def test_any_order_in_memory_gives_the_same_gradients(problem):
    expected = descended(problem, lambda X: X)
    for point in (np.asfortranarray, lambda X: np.repeat(X, 2, 1)[:, ::2], np.ndarray.tolist):
        assert np.array_equal(descended(problem, point), expected)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_one_point_stands_for_every_row(problem):
    expected = descended(problem, lambda X: X[[0] * 5])
    for point in (lambda X: X[0], lambda X: X[:1]):
        assert np.array_equal(descended(problem, point), expected)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("point", [lambda X: X[:2], lambda X: X[:, :2]])
def test_another_shape_is_refused(problem, point):
    with pytest.raises(InputError, match=r"needs X of shape \(5, "):
        descended(problem, point)
