"""What a fit estimates of its target, and what the report makes of a bad model."""

import numpy as np
import pytest
from polls import by_state, voters

import afield
from afield.diagnostics.cautions import cautions
from afield.diagnostics.correlations import are_reversed
from afield.diagnostics.diagnose import diagnose
from afield.predictors.linear import Linear
from afield.predictors.paired import paired_scorer
from afield.problem.building import build_problem
from afield.problem.findings import Findings

pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    source, target = (voters(3000, seed, shift=seed, effects=0.5 * seed) for seed in (0, 1))
    source, target = (rows.assign(old=1 * (rows["age"] > 55)) for rows in (source, target))
    path = tmp_path_factory.mktemp("doubts") / "model.afield"
    afield.fit(source, "vote", ignore=["p", "month"], target=target, **by_state(target)).save(path)
    return afield.load(path), target


def test_the_page_opens_with_estimates_that_hold_the_truth(fitted, tmp_path, figures_as_text):
    model, target = fitted
    found, true = model.diagnostics.assessment, afield.evaluate(model, target, "vote")
    for name, (_, low, high) in zip(found.scores, found.model, strict=True):
        assert low <= getattr(true, name).value <= high
    assert found.shifted_base.shape == found.model.shape
    assert {table.column: table.levels for table in found.subgroups} == {"old": ("0", "1"), "race": ("a", "b", "c")}
    for table in found.subgroups:
        expected = afield.estimate(model, target, table.column, **by_state(target))[["share", "low", "high"]]
        np.testing.assert_allclose(table.shares.reshape(3, -1).T, expected, atol=0.001)
    model.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.index(f"{found.model[0, 0]:.1%}") < page.index("<aside>") < page.index("race: b")


def test_the_two_predictors_of_a_loaded_model_score_together_as_they_do_apart(fitted):
    model, target = fitted
    X = model.encoding.transform(next(model.batches(target)))
    both = (model.predictor, model.contents.grouped_predictor)
    np.testing.assert_allclose(paired_scorer(*both)(X), np.stack([one.scores(X) for one in both], axis=1), atol=1e-9)


def test_a_reversed_effect_and_a_model_worse_than_its_base_are_cautions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3))
    y = 1 * (rng.logistic(size=8000) < X @ [1.5, 1, 0])
    group = np.arange(4000) // 5
    totals = afield.Totals(range(800), (0, 1), np.eye(2)[y[4000:]].reshape(800, 5, 2).sum(axis=1))
    problem = build_problem(X[:4000], y[:4000], target=X[4000:], group=group, totals=totals)
    good, bad = (Linear(np.outer([1.5, sign, 0], [0, 1]), np.zeros(2)) for sign in (1, -1))
    options = {"method": "m", "label": "y", "messages": ()}
    sound, unsound = (diagnose(problem, Findings("", base=good), own, "abc", **options) for own in (good, bad))
    drivers = unsound.drivers
    assert np.array(drivers.names)[are_reversed(drivers.before, drivers.after)].tolist() == ["b"]
    assert unsound.assessment.model[0, 0] < unsound.assessment.shifted_base[0, 0] - 0.03
    assert {caution.kind for caution in cautions(sound)} == {"not measured"}
    assert {caution.kind for caution in cautions(unsound)} >= {"reversal", "base is better"}
