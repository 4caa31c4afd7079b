"""Runs on quadratics, each beside what theory says of it."""

import numpy as np

import mpiqdcsg
from mpiqdcsg.controls import ConsensusNoise, StepJitter

A = np.diag([1.0, 10.0])
curvatures = np.diag(A)


def path(rounds: int, **settings: object) -> np.ndarray:
    """X after each round of plain distributed gradient descent, from round 0."""
    seen = []
    mpiqdcsg.solve(
        **{"algorithm": "dcsg", "agents": 1, **settings},
        iterations=rounds,
        monitor=1,
        callback=lambda snapshot: seen.append(snapshot.X),
    )
    return np.array(seen)


def show(what: str, measured: np.ndarray, theory: np.ndarray) -> None:
    with np.printoptions(precision=4, suppress=True):
        print(f"{what}\n  measured {measured}\n  theory   {theory}")


eta = 0.15
X = path(4000, objective=mpiqdcsg.quadratic(A, covariance=A), step=eta)[100:, 0]
show("variance under noise of covariance A", X.var(axis=0), eta / (2 - eta * curvatures))

beta = 0.5
noisy = mpiqdcsg.quadratic(A, covariance=np.eye(2))
X = path(4000, objective=noisy, step=eta, momentum=beta)[100:, 0]
theory = eta * (1 + beta) / (curvatures * (1 - beta) * (2 + 2 * beta - eta * curvatures))
show("variance under unit noise, with momentum", X.var(axis=0), theory)

b, wrong = np.array([1.0, 1.0]), np.full((2, 2), 0.2)
X = path(200, objective=mpiqdcsg.quadratic(A, b, misspecification=wrong), step=eta)
show("fixed point with a wrong curvature", X[-1, 0], np.linalg.solve(A + wrong, b))

eta, tau = 0.03, 0.5
X = path(1000, objective=mpiqdcsg.quadratic(A), start=1, step=eta, controls=StepJitter(tau))[:, 0]
theory = (1 - eta * curvatures) ** 2 + (eta * curvatures * tau) ** 2
show("mean-square factor with a jittered step", np.square(X[1:] / X[:-1]).mean(axis=0), theory)

# On a path of three, the best constant weight is ½, and the modes have eigenvalues ½ and −½.
trio = {"agents": 3, "graph": "path", "weights": "best-constant", "dim": 50, "step": 1e-12}
X = path(500, **trio, controls=ConsensusNoise(1.0))[20:]
modes = np.array([[1, 0, -1] / np.sqrt(2), [1, -2, 1] / np.sqrt(6)]) @ X
show("disagreement under noisy mixing", modes.var(axis=(0, 2)), np.full(2, 1 / (1 - 0.5**2)))

eta, alpha = 0.5, 0.1
pair = {"agents": 2, "weights": np.array([[1 - alpha, alpha], [alpha, 1 - alpha]])}
pair["objective"] = mpiqdcsg.quadratic([[1]], [[1], [-1]])
bias = eta / (eta + 2 * alpha)
show("two agents that pull apart", path(200, **pair, step=eta)[-1, :, 0], np.array([bias, -bias]))
try:
    path(500, **pair, step=1.9)
except mpiqdcsg.RunError as error:
    print(f"with a step above {2 - 2 * alpha}:\n  {error}")
print("and with an average every 5 rounds:\n ", path(500, **pair, step=1.9, average_every=5)[-1].T)
