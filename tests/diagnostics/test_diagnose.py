import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from afield.diagnostics.diagnose import diagnose
from afield.messages import Message
from afield.model.archive import write_archive
from afield.predictors.linear import Linear
from afield.problem.building import build_problem
from afield.problem.findings import Findings, LatentDomains


def following(feature, features):
    """A predictor of class 1 from one feature."""
    weights = np.zeros((features, 2))
    weights[feature, 1] = 1
    return Linear(weights, np.zeros(2))


def diagnosed(problem, predictor=None, messages=(), **found):
    features = problem.source.shape[1]
    names = [f"x{feature}" for feature in range(features)]
    predictor = predictor or following(0, features)
    return diagnose(problem, Findings("Fitted.", **found), predictor, names, method="m", label="y", messages=messages)


def normal(rows, features=4, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def test_distances_are_the_known_gaps_whatever_the_units():
    source, target, domain = normal(4000), normal(1500, seed=1), np.repeat(["near", "off"], 2000)
    source[2000:, 1] += 0.2
    target[:, 2] -= 2
    units = np.array([1, 1000, 0.001, 5])
    fit = diagnosed(build_problem(source * units + 1e6, source[:, 0] > 0, domain=domain, target=target * units + 1e6))
    assert fit.sources.to_target == pytest.approx([1, 1], abs=0.05)  # the root of 2^2 / 4 features
    assert fit.sources.to_others == pytest.approx([0.1, 0.1], abs=0.04)
    assert fit.shifts.names[0] == "x2"
    assert fit.shifts.gaps[0] == pytest.approx(-2, abs=0.1)


@pytest.mark.parametrize("density", [1, 0.03])
def test_sampling_alone_makes_no_distance_and_no_shift(density):
    X = sparse.random_array((440, 2000), density=density, format="csr", random_state=0)
    fit = diagnosed(build_problem(X[:400], np.arange(400) % 2, domain=np.arange(400) // 40, target=X[400:]))
    assert max(*fit.sources.to_target, *fit.sources.to_others) < 0.07  # uncorrected, they would be 0.17 to 0.22
    assert fit.shifts.names == ()


def test_a_column_that_is_constant_on_each_side_is_the_largest_shift():
    source, target = normal(100), normal(100, seed=1)
    source[:, 2:], target[:, 2:] = [0.1, 0.1], [0.1, 0.7]
    shifts = diagnosed(build_problem(source, source[:, 0] > 0, target=target)).shifts
    assert (shifts.names, shifts.gaps.tolist()) == (("x3",), [5])


@pytest.mark.parametrize("features", [4, 600])
def test_drivers_show_a_model_that_left_the_sources_feature_for_another(features):
    X = 1.0 * (np.random.default_rng(0).random((2000, features)) < np.where(np.arange(features) < 2, 0.5, 0.02))
    problem = build_problem(X[:1000], X[:1000, 0], target=X[1000:])
    assert sparse.issparse(problem.source) == (features == 600)
    drivers = diagnosed(problem, following(1, features)).drivers
    before, after = (dict(zip(drivers.names, values, strict=True)) for values in (drivers.before, drivers.after))
    assert after["x1"] == 1
    assert after["x0"] == pytest.approx(np.corrcoef(X[1000:, :2].T)[0, 1], abs=0.006)
    assert before["x0"] > 0.9
    assert abs(before["x1"]) < 0.15


@pytest.mark.parametrize("features", [4, 600])
def test_a_feature_seen_in_four_target_rows_reveals_nothing_of_their_predictions(features):
    X = np.zeros((400, features))
    X[:, 0], X[:204, 1] = normal(400)[:, 0], 1e4
    fit = diagnosed(build_problem(X[:200], X[:200, 0] > 0, target=X[200:]), following(1, features))
    assert "x1" not in fit.drivers.names


def test_a_target_of_nine_rows_leaves_no_trace(tmp_path):
    for seed in (1, 2):
        totals = {"ward": {0: seed, 1: 9 - seed}}
        problem = build_problem(
            normal(50), np.arange(50) % 2, target=normal(9, seed=seed), group=["ward"] * 9, totals=totals
        )
        said = [Message(f"A value is {seed}.", is_warning=True, quotes_target=True)]
        write_archive(tmp_path / str(seed), diagnosed(problem, messages=said, held_out_counts=problem.groups.counts))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_held_out_totals_are_compared_in_pools():
    group = np.repeat(list("abcd"), [20, 4, 6, 10])
    totals = pd.DataFrame([[15, 5], [0, 4], [2, 4], [5, 5]], index=list("abcd"))
    problem = build_problem(normal(50), np.arange(50) % 2, target=normal(40), group=group, totals=totals)
    predicted = np.array([[13, 7], [1, 3], [2, 4], [np.nan, np.nan]])
    held_out = diagnosed(problem, held_out_counts=predicted).held_out
    assert held_out.rows.tolist() == [10, 20]
    assert held_out.released[:, 1] == pytest.approx([0.8, 0.25])
    assert held_out.predicted[:, 1] == pytest.approx([0.7, 0.35])
    assert held_out.error == pytest.approx(0.1)
    assert held_out.flat_error == pytest.approx((abs(5 - 20 * 13 / 30) + abs(8 - 10 * 13 / 30)) / 30, abs=1e-4)


@pytest.mark.parametrize("is_real", [True, False])
def test_latent_domains_are_put_in_block_order_and_named_only_beyond_chance(is_real):
    source, hospital = normal(256), np.arange(256) % 2
    source[:, 3] += 3 * hospital
    problem = build_problem(source, np.arange(256) // 128, domain=np.array(["north", "south"])[hospital])
    blocks = hospital[128:] if is_real else np.arange(128) // 2 % 2
    latent = LatentDomains(1, np.arange(128, 256), np.where(blocks[:, None] == blocks, 0.99, 0.9), blocks)
    (found,) = diagnosed(problem, latent_domains=(latent,)).latent_maps
    assert np.allclose(found.likelihoods, np.kron(np.eye(2) - 0.5, np.ones((32, 32))) * np.log(99 / 9), atol=0.01)
    assert (found.features, found.sources) == ((("x3",), ("north", "south")) if is_real else ((), ()))


def test_few_rows_of_a_large_target_are_scored():
    scored = []

    class Counting(Linear):
        def score_batch(self, X):
            scored.append(len(X))
            return super().score_batch(X)

    diagnosed(build_problem(normal(50), np.arange(50) % 2, target=normal(100_000)), Counting(normal(4, 2), np.zeros(2)))
    assert 0 < sum(scored) <= 13_000
