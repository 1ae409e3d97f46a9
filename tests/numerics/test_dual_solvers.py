import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

from afield.numerics import descent, smo
from afield.numerics.descent import PackedRows, solve_descent
from afield.numerics.dual import Dual, hinge_dual
from afield.numerics.smo import solve_simplex, solve_smo


def random_dual(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(45, 6)) + 1
    dual = Dual(
        rng.normal(size=45),
        -rng.uniform(size=45) * (rng.uniform(size=45) < 0.7),
        rng.uniform(size=45) * (rng.uniform(size=45) < 0.7),
        tubes=0.3 * rng.uniform(size=45) * (seed % 2),
        ridge=0.5 * (seed % 3 == 0),
        starts=(0, 20, 30),
        shared=rng.uniform(0.3, 1, size=3),
        own=np.array([0.4, 0.2, 0.0]),
    )
    return X, dual


def by_smo(X, dual):
    return solve_smo(X @ X.T, dual, tol=1e-6)


def by_dense_descent(X, dual):
    return solve_descent(PackedRows.of(np.split(X, dual.starts[1:])), dual, tol=1e-6)


def by_sparse_descent(X, dual):
    return solve_descent(PackedRows.of([sparse.csr_array(X)]), dual, tol=1e-6)


SOLVERS = [by_smo, by_dense_descent, by_sparse_descent]


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("seed", range(4))
def test_the_optimum_and_the_intercepts_are_cvxpys(solve, seed):
    X, dual = random_dual(seed)
    Q = dual.coupling[np.ix_(dual.blocks, dual.blocks)] * (X @ X.T) + dual.ridge * np.eye(len(X))
    c = cp.Variable(len(X))
    objective = cp.quad_form(c, cp.psd_wrap(Q)) / 2 - dual.targets @ c + dual.tubes @ cp.abs(c)
    sums = [cp.sum(c[dual.blocks == a]) == 0 for a in range(3)]
    best = cp.Problem(cp.Minimize(objective), [c >= dual.lower, c <= dual.upper, *sums]).solve(cp.CLARABEL)

    solution = solve(X, dual)
    c.value = solution.coefficients
    assert solution.converged
    assert objective.value == pytest.approx(best, abs=1e-4)
    np.testing.assert_allclose(np.bincount(dual.blocks, c.value), 0, atol=1e-4)
    np.testing.assert_allclose(solution.intercepts, [total.dual_value for total in sums], atol=2e-3)


def labelled_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) + 3
    return X, np.sign(X[:, 0] - X[:, 1] + rng.normal(size=200)), rng.uniform(0.1, 2, size=200)


def test_the_weighted_linear_svm_is_scikit_learns_from_any_start():
    X, signs, costs = labelled_rows()
    theirs = SVC(kernel="linear", tol=1e-7).fit(X, signs, sample_weight=costs)
    for start in (None, 5 * signs):
        ours = solve_descent(PackedRows.of([X]), hinge_dual(signs, costs), tol=1e-6, start=start)
        np.testing.assert_allclose(ours.weights, theirs.coef_[0], atol=1e-3)
        np.testing.assert_allclose(ours.intercepts, theirs.intercept_, atol=1e-3)


def test_part_of_a_kernel_matrix_is_solved_in_place():
    X, signs, costs = labelled_rows()
    K, dual = X @ X.T, hinge_dual(signs[50:150], costs[50:150])
    np.testing.assert_array_equal(
        solve_smo(K, dual, first=50).coefficients, solve_smo(K[50:150, 50:150], dual).coefficients
    )


def test_the_simplex_programme_finds_the_nearest_point_of_a_hull():
    corners, point = np.array([[0.0, 0], [2, 0], [0, 2]]), np.array([2.0, 1])
    mix = solve_simplex(corners @ corners.T, corners @ point, 1e-9).coefficients
    np.testing.assert_allclose(mix, [0, 0.75, 0.25], atol=1e-7)


@pytest.mark.parametrize("solve", SOLVERS)
def test_a_solver_that_runs_out_says_so(solve, monkeypatch):
    monkeypatch.setattr(smo, "MOST_SMO_STEPS", 3)
    monkeypatch.setattr(descent, "MOST_PASSES", 1)
    monkeypatch.setattr(descent, "LEAST_ROWS_A_PASS", 1)
    assert not solve(*random_dual(0)).converged
