"""Each control against its closed form, on the real engine."""

import networkx
import numpy as np
import plain
import pytest
from launching import cli

import mpiqdcsg
from mpiqdcsg import InputError, Objective, Result, RunError, solve
from mpiqdcsg.controls import ConsensusNoise, Control, StepJitter, around
from mpiqdcsg.problems.quadratic import quadratic

ALONE = {"agents": 1, "algorithm": "dcsg"}
ROTATED = np.array([[5.5, 4.5], [4.5, 5.5]])  # eigenvalues 1 and 10


def path_of(rounds, **settings):
    """X after each round."""
    algorithm = plain.job(**settings).algorithm
    return np.array([algorithm.step(k) or algorithm.answer().copy() for k in range(rounds)])


def ending(**settings):
    try:
        return solve(**settings).summary["stop_reason"]
    except RunError as error:
        return error.result.summary["stop_reason"]


def slope_of(dim, gradient):
    """An objective whose gradient is the same everywhere, so that each move shows its step."""
    return Objective(dim, lambda x: gradient, smoothness=1.0)


def two_nodes(alpha):
    weights = np.array([[1 - alpha, alpha], [alpha, 1 - alpha]])
    return {"objective": quadratic([[1]], [[1], [-1]]), "weights": weights, "algorithm": "dcsg"}


def heterogeneous_shards():
    """Four agents, each of which has its own slope."""
    rng = np.random.default_rng(0)
    for agent in range(4):
        X = rng.normal(size=(60, 3))
        y = X @ [1 + agent, 1, -agent] + 0.1 * rng.normal(size=60)
        np.savez(f"shard-{agent}.npz", X=X, y=y)
    return {"data": "shard-{agent}.npz", "holdout": 0.25, "graph": "ring"}


class TestPersonalisation:
    def test_it_lowers_each_agents_held_out_loss_and_sends_nothing(self):
        shards = heterogeneous_shards()
        shared, tuned = solve(**shards), solve(**shards, personalise=30)
        assert tuned.summary["personal_local_loss"] < tuned.summary["shared_local_loss"] / 20
        for fact in ("state_sha256", "bits_per_link", "test_rmse"):
            assert tuned.summary[fact] == shared.summary[fact]
        slopes = np.load(tuned.folder / "personal.npy")[:, :3]
        assert slopes == pytest.approx(np.array([[1 + i, 1, -i] for i in range(4)]), abs=0.12)

    def test_each_step_is_one_over_the_agents_smoothness(self):
        f = plain.Quadratics(3, 4)
        result = solve(objective=f, agents=3, personalise=2)
        expected = f.c + (1 - f.h / 2) ** 2 * (result.solution - f.c)
        assert np.load(result.folder / "personal.npy") == pytest.approx(expected)

    def test_it_keeps_the_l1_penalty(self):
        result = solve(**heterogeneous_shards(), l1=0.2, personalise=200)
        assert list(np.load(result.folder / "personal.npy")[:, 2] == 0) == [True] + 3 * [False]


class TestLocalSteps:
    def test_rounds_match_a_plain_loop_for_the_same_bits(self):
        f, graph = plain.Quadratics(5, 3), networkx.path_graph(5)
        A, X = plain.metropolis(graph), np.zeros((5, 3))
        for k in range(20):
            for _ in range(3):
                X = X - 2 / (11 + k) * f.gradients(X)
            X = A @ X - 2 / (11 + k) * f.gradients(X)
        settings = {"objective": f, "graph": graph, "algorithm": "dcsg", "h": 10}
        result = solve(**settings, local_steps=4, iterations=20)
        assert result.solution == pytest.approx(X, rel=1e-12)
        assert (
            result.summary["bits_per_link"] == 20 * 3 * 64 + result.summary["setup_bits_per_link"]
        )

    def test_no_sample_is_used_twice(self):
        settings = {**ALONE, "step": 1e-9, "dim": 4000, "start": 1.0}
        noise = (plain.after(5, **settings, local_steps=4) - 1) / 1e-9
        assert noise.var() == pytest.approx(20, rel=0.07)


class TestQuantizedGradients:
    @pytest.mark.parametrize(("bits", "dim"), [(2, 16), (4, 16), (3, 700)])
    def test_they_are_unbiased_with_variance_under_omega(self, bits, dim):
        g, rounds = np.random.default_rng(1).normal(size=dim), 2000
        settings = {**ALONE, "objective": slope_of(dim, g), "step": 1, "gradient_bits": bits}
        seen = -np.diff(path_of(rounds + 1, **settings)[:, 0], axis=0)
        omega = solve(**settings, iterations=1).summary["gradient_omega"]
        levels, size = 2 ** (bits - 1) - 1, min(dim, 512)
        assert omega <= min(size / levels**2, size**0.5 / levels)  # Alistarh et al., Lemma 3.1
        assert 0.2 < np.square(seen - g).sum(axis=1).mean() / (omega * g @ g) <= 1
        assert np.square(seen.mean(axis=0) - g).sum() < 3 * omega * g @ g / rounds
        assert len(np.unique(np.round(seen[:, :16], 6))) <= 2 * levels + 1

    def test_an_exact_method_then_promises_no_tolerance(self):
        f = plain.Quadratics(4, 3)
        job = plain.job(objective=f, agents=4, gradient_bits=4)
        assert job.tolerance is None
        assert f.error(plain.after(3000, objective=f, agents=4, gradient_bits=4)) < 0.02

    def test_few_bits_early_and_more_later_reach_the_same_floor_for_less(self):
        settings = {"batch": "full", "step": 0.05, "range": (0, 3.1), "iterations": 400}
        coarse, fine = (solve(**settings, bits=bits) for bits in (3, 12))
        rising = solve(**settings, bits=3, bit_schedule={200: 12})
        assert rising.summary["bits_per_link"] == 200 * 32 + 200 * 120
        assert rising.summary["lyapunov"] < 3 * fine.summary["lyapunov"]
        assert rising.summary["lyapunov"] < coarse.summary["lyapunov"] / 1000


class TestBudget:
    def test_the_step_warms_up_and_is_cut_twice(self):
        settings = {**ALONE, "objective": slope_of(1, -1.0), "step": 2, "warm_up": 0.2}
        steps = np.diff(path_of(20, **settings, budget=20, decay=0.5).ravel(), prepend=0)
        assert steps == pytest.approx([0.5, 1, 1.5] + [2] * 7 + [1] * 5 + [0.5] * 5)

    def test_it_sets_the_rounds_and_beats_the_constant_step(self):
        shaped = solve(algorithm="dcsg", step=0.2, budget=1000).summary
        constant = solve(algorithm="dcsg", step=0.2, iterations=1000).summary
        assert shaped["iterations"] == 1000
        assert shaped["lyapunov"] < constant["lyapunov"] / 50

    def test_running_further_leaves_the_schedule_alone(self):
        settings = {"algorithm": "dcsg", "step": 0.2, "budget": 100}
        solve(**settings, iterations=60, out="run", resume=True)
        resumed = solve(iterations=150, out="run", resume=True)
        assert (resumed.solution == solve(**settings, iterations=150).solution).all()


class TestQuadratics:
    def test_noise_shaped_like_the_curvature_gives_each_modes_variance(self):
        eta, sigma = 0.15, 0.5
        f = quadratic(ROTATED, covariance=sigma**2 * ROTATED)
        curvatures, axes = np.linalg.eigh(ROTATED)
        modes = path_of(20_000, **ALONE, objective=f, step=eta)[100:, 0] @ axes
        assert modes.var(axis=0) == pytest.approx(eta * sigma**2 / (2 - eta * curvatures), rel=0.07)

    @pytest.mark.parametrize(("eta", "reason"), [(0.198, "iterations"), (0.202, "diverged")])
    def test_descent_is_stable_below_two_over_l(self, eta, reason):
        settings = {**ALONE, "objective": quadratic(ROTATED), "start": [1, 0], "iterations": 1000}
        assert ending(**settings, step=eta) == reason

    def test_a_wrong_curvature_moves_the_fixed_point(self):
        b, wrong = np.array([1.0, -2.0]), np.diag([0.3, -0.2])
        f = quadratic(ROTATED, b, misspecification=wrong)
        result = solve(objective=f, algorithm="dcsg", agents=3, step=0.05, iterations=1000)
        fixed, true = np.linalg.solve(ROTATED + wrong, b), np.linalg.solve(ROTATED, b)
        assert result.mean == pytest.approx(fixed)
        assert result.summary["optimality_error"] == pytest.approx(np.square(fixed - true).sum())
        assert result.summary["objective"] == pytest.approx(fixed @ ROTATED @ fixed / 2 - b @ fixed)

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ({"A": [[1, 2], [0, 1]]}, "A must be a symmetric 2 × 2"),
            ({"A": [[1, 2], [2, 1]]}, "positive definite"),
            ({"A": "eye"}, "array of numbers"),
            ({"A": [[np.nan]]}, "finite"),
            ({"A": np.eye(2), "b": [1, 2, 3]}, "b must have 2 columns"),
            ({"A": np.eye(2), "covariance": -np.eye(2)}, "negative eigenvalue"),
            ({"A": np.eye(2), "misspecification": 0.1}, "misspecification must be a symmetric"),
        ],
    )
    def test_bad_matrices_are_refused(self, arguments, message):
        with pytest.raises(InputError, match=message):
            quadratic(**arguments)


def test_step_jitter_adds_to_each_modes_mean_square_factor():
    eta, tau, curvatures, rounds = 0.1, 0.3, np.array([1.0, 5.0]), 150
    settings = {**ALONE, "objective": quadratic(np.diag(curvatures)), "step": eta, "start": 1.0}
    paths = [
        path_of(rounds, **settings, controls=StepJitter(tau), seed=seed)[:, 0] for seed in range(40)
    ]
    factors = np.concatenate([path[1:] / path[:-1] for path in paths])
    assert factors.mean(axis=0) == pytest.approx(1 - eta * curvatures, rel=0.015)
    assert factors.var(axis=0) == pytest.approx((eta * curvatures * tau) ** 2, rel=0.05)


def test_a_batch_divides_the_noise_floor():
    eta, batch = 0.2, 8
    X = path_of(300, **ALONE, dim=500, step=eta, batch=batch, start=1.0)[50:]
    assert X.var() == pytest.approx(eta / (2 - eta) / batch, rel=0.03)


def test_importance_sampling_is_unbiased_with_the_least_variance():
    # At x = 0 a row's logistic gradient is ∓row/2, so the row norms are the best odds there.
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(30, 2)) * rng.lognormal(0, 1.5, (30, 1)), rng.choice([-1, 1], 30)
    gradients = -y[:, None] * np.column_stack([X, np.ones(30)]) / 2
    norms, mean = np.linalg.norm(gradients, axis=1), gradients.mean(axis=0)
    for importance, second_moment in ((False, np.mean(norms**2)), (True, norms.mean() ** 2)):
        settings = {**ALONE, "data": (X, y), "intercept": "penalized", "importance": importance}
        problem = plain.job(**settings, batch=1).problem
        seen = np.array([problem.gradient(np.zeros((1, 3)), k)[0].copy() for k in range(20_000)])
        assert seen.mean(axis=0) == pytest.approx(mean, abs=4 * (second_moment / 20_000) ** 0.5)
        assert seen.var(axis=0).sum() == pytest.approx(second_moment - mean @ mean, rel=0.08)
    assert norms.mean() ** 2 < np.mean(norms**2) / 2


def test_the_best_constant_weight_halves_disagreement_on_a_path_of_three():
    settings = {"agents": 3, "graph": "path", "weights": "best-constant", "dim": 1}
    job = plain.job(**settings, algorithm="dcsg", step=1e-300)  # a step that leaves pure mixing
    assert job.network.weights(0).link == pytest.approx(0.5)
    job.algorithm.X[:, 0] = [3, -1, 7]
    for k in range(6):
        job.algorithm.step(k)
        assert job.algorithm.X.std() == pytest.approx(np.std([3, -1, 7]) / 2 ** (k + 1))


class TestTwoNodes:
    def test_they_settle_apart(self):
        eta, alpha = 0.5, 0.1
        bias = eta / (eta + 2 * alpha)
        assert plain.after(200, **two_nodes(alpha), step=eta)[:, 0] == pytest.approx([bias, -bias])

    @pytest.mark.parametrize(("eta", "reason"), [(1.78, "iterations"), (1.82, "diverged")])
    def test_divergence_is_detected_beyond_the_limit(self, eta, reason):
        assert ending(**two_nodes(0.1), step=eta, iterations=1000) == reason

    def test_global_averaging_rescues_them(self):
        settings = {**two_nodes(0.1), "step": 1.9, "average_every": 5}
        apart = path_of(1000, **settings)[-5:, 0, 0]
        factor = 1 - 2 * 0.1 - 1.9
        assert apart[:4] == pytest.approx(1.9 / 2.1 * (1 - factor ** np.arange(1, 5)))
        assert apart[4] == 0


class TestGlobalAveraging:
    @pytest.mark.parametrize("graph", ["path", "star", "random", "tree", "complete"])
    @pytest.mark.parametrize(("algorithm", "rounding"), [("dcsg", 1e-14), ("qdcsg", 1e-6)])
    def test_every_agent_gets_the_same_mean(self, graph, algorithm, rounding):
        settings = {"agents": 11, "graph": graph, "algorithm": algorithm, "start": 0.5}
        X = plain.after(7, **settings, average_every=7)
        assert (X[0] == X).all()
        assert X[0] == pytest.approx(plain.after(7, **settings).mean(axis=0), rel=rounding)

    def test_its_frames_are_counted_captured_and_audited(self):
        result = solve(
            agents=5, graph="path", dim=8, bits=2, average_every=4, iterations=12, capture=True
        )
        sizes = [(result.folder / f"wire/agent-{i}.bin").stat().st_size for i in range(5)]
        assert sizes == [12 * 2 + 3 * frames * 32 for frames in (1, 2, 1, 2, 1)]
        assert result.summary["bits_per_link"] == 8 * max(sizes)
        assert mpiqdcsg.audit(result.folder).bytes == sum(sizes)

    def test_a_lone_agent_is_its_own_mean(self):
        assert (plain.after(4, agents=1, average_every=2) == plain.after(4, agents=1)).all()


class TestMomentum:
    @pytest.mark.parametrize(("eta", "reason"), [(0.298, "iterations"), (0.302, "diverged")])
    def test_it_widens_the_stable_steps(self, eta, reason):
        settings = {**ALONE, "objective": quadratic(ROTATED), "start": [1, 0], "iterations": 1000}
        assert ending(**settings, momentum=0.5, step=eta) == reason

    @pytest.mark.parametrize(("eta", "beta"), [(0.1, 0.9), (1.5, 0.3)])
    def test_it_amplifies_noise(self, eta, beta):
        X = path_of(600, **ALONE, dim=500, step=eta, momentum=beta, start=1.0)[200:]
        expected = eta * (1 + beta) / ((1 - beta) * (2 + 2 * beta - eta))
        assert X.var() == pytest.approx(expected, rel=0.03)

    def test_a_global_average_is_no_push(self):
        settings = {**two_nodes(0.1), "step": 0.5, "momentum": 0.5, "average_every": 1}
        job = plain.job(**settings)
        job.algorithm.step(0)
        assert job.state()["momentum"].values[:, 0] == pytest.approx([0.5, -0.5])


def test_consensus_noise_leaves_each_mode_its_variance():
    graph, sigma = networkx.path_graph(5), 0.3
    eigenvalues, modes = np.linalg.eigh(plain.metropolis(graph))
    settings = {"graph": graph, "algorithm": "dcsg", "step": 1e-300, "dim": 300}
    X = path_of(400, **settings, controls=[ConsensusNoise(sigma)])[50:]
    variances = np.einsum("kij,im->kjm", X, modes[:, :-1]).var(axis=(0, 1))
    assert variances == pytest.approx(sigma**2 / (1 - eigenvalues[:-1] ** 2), rel=0.04)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "lead", "momentum": 0.5}, "lead cannot cope with --momentum.*choco, dcsg"),
        ({"algorithm": "primal-dual", "local_steps": 2}, "cannot cope with --local-steps"),
        ({"algorithm": "push-sum", "average_every": 2}, "cannot cope with --average-every"),
        ({"algorithm": "nids", "budget": 9, "step": 1}, "with --budget.*push-sum"),
        ({"algorithm": "tracking", "controls": StepJitter(0.1)}, "cannot cope with StepJitter"),
        ({"directed": True, "momentum": 0.5}, "No algorithm supports all"),
        ({"drop": 0.1, "average_every": 5}, "always be up"),
        ({"budget": 100}, "give that as --step"),
        ({"budget": "3h"}, "plan --time-budget"),
        ({"warm_up": 0.1}, "--warm-up shapes the step over a --budget"),
        ({"momentum": 1}, "less than 1"),
        ({"controls": StepJitter}, "must be a Control or a list"),
    ],
)
def test_what_is_unsound_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        solve(**settings)


@pytest.mark.parametrize("needed", ["nudges", {"nudges"}, frozenset({"nudges", "reshaping"})])
def test_a_control_needs_one_thing_or_a_set(needed):
    class Needy(Control):
        needs = needed

        def apply(self, setup, build):
            return build(setup)

    assert solve(controls=Needy(), iterations=1).summary["iterations"] == 1
    with pytest.raises(InputError, match=r"lead cannot cope with Needy\. Choose from: choco, dcsg"):
        solve(controls=Needy(), algorithm="lead")


def test_a_users_control_reaches_through_the_others():
    class Halved(Control):
        needs = "reshaping"

        def apply(self, setup, build):
            algorithm = build(setup)
            alpha = algorithm.alpha
            algorithm.alpha = lambda k: alpha(k) / 2
            wrapped = around(algorithm, lambda step, k: (step(k), np.add(rounds, 1, out=rounds)))
            rounds = algorithm.state["rounds"] = np.zeros(len(algorithm.X))
            return wrapped

    settings = {"algorithm": "dcsg", "momentum": 0.5, "local_steps": 2, "agents": 3}
    solve(**settings, step=0.2, controls=Halved(), iterations=9, out="run", resume=True)
    assert (Result("run").solution == plain.after(9, **settings, step=0.1)).all()
    assert np.load("run/checkpoint.npz")["rounds/0"].tolist() == [9, 9, 9]


def test_a_python_part_checks_its_number():
    with pytest.raises(InputError, match="ConsensusNoise: sigma must be a number of at least 0"):
        ConsensusNoise(-1)


@pytest.mark.parametrize(
    ("algorithm", "ranks"), [("qdcsg", None), pytest.param("choco", 3, marks=pytest.mark.full)]
)
@pytest.mark.slow
def test_all_at_once_keep_their_bits_on_any_layout_and_when_resumed(algorithm, ranks, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from mpiqdcsg.controls import *\nparts = [StepJitter(0.2), ConsensusNoise(0.01)]\n"
    )
    options = f"""--agents 7 --graph tree --algorithm {algorithm} --bits 6 --local-steps 3
        --momentum 0.5 --step 0.02 --budget 60 --gradient-bits 3 --average-every 9 --personalise 4
        --controls mine:parts --capture --resume""".split()
    cli(*options, "--out", "whole")
    cli(*options, "--out", "parts", "--iterations", 25, ranks=2)
    cli("--resume", "--out", "parts", "--iterations", 60, ranks=ranks)
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    for name in ["solution.npy", "personal.npy", *(f"wire/agent-{i}.bin" for i in range(7))]:
        assert (whole / name).read_bytes() == (parts / name).read_bytes(), name
    assert Result(whole).summary["bits_per_link"] == Result(parts).summary["bits_per_link"]
