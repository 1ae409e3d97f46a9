"""scikit-learn's checks on every estimator, and what a row's weight means where its two checks of weights fail."""

from dataclasses import replace

import numpy as np
import pytest
from samples import shifted_blobs
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator

from afield import (
    AutoClassifier,
    DomainAdaptationMachine,
    LowRankExemplarClassifier,
    MultiSourceTransferSVM,
    SourceOnlyClassifier,
    TallyClassifier,
)
from afield.baselines import (
    ARTL,
    GroupTransferNB,
    GroupTransferSVM,
    InverseCalibrationSVM,
    LatentDomainSVM,
    SelectiveTransferSVM,
    SubcategorySVM,
    UndoBiasSVM,
)
from afield.learners.baselines import discovery
from afield.totals.groups import Groups


class OwnTarget:
    """The checks give no target, so the source's distinct rows serve as one, whatever their order and repeats."""

    def fit_problem(self, problem):
        rows = np.unique(np.column_stack([problem.labels, problem.source]), axis=0, return_index=True)[1]
        rows = np.repeat(rows, -(-30 // len(rows)))  # enough for several groups that are not pooled
        labels = problem.labels[rows]
        index = np.arange(len(rows)) // 10
        counts = np.zeros((index.max() + 1, len(problem.classes)))
        np.add.at(counts, (index, labels), 1)
        groups = Groups(tuple(range(len(counts))), index, counts, 0 * counts)
        known = labels if self.needs_target_labels else None
        return super().fit_problem(replace(problem, target=problem.source[rows], groups=groups, target_labels=known))


class CheckedDAM(OwnTarget, DomainAdaptationMachine): ...


class CheckedMultiSTLP(OwnTarget, MultiSourceTransferSVM): ...


class CheckedInverseCalibration(OwnTarget, InverseCalibrationSVM): ...


class CheckedGroupTransfer(OwnTarget, GroupTransferSVM): ...


class CheckedSelectiveTransfer(OwnTarget, SelectiveTransferSVM): ...


class CheckedARTL(OwnTarget, ARTL): ...


class CheckedNaiveBayes(OwnTarget, GroupTransferNB): ...


# Why a row of weight 2 does not give the probabilities of a row that comes twice.
WEIGHT_IS_NO_REPEAT = {
    SourceOnlyClassifier(): "weights are relative, so only a repeated row lessens the penalty's share of the loss",
    AutoClassifier(): "weights are relative, and a repeated row is one more person in the folds and the means of ten",
    TallyClassifier(): "with no target it is auto's source blend, whose weights are relative and whose folds are rows",
    LowRankExemplarClassifier(n_jobs=1): "a weight scales an exemplar's costs, but a repeated row is one more exemplar",
    CheckedDAM(n_jobs=1): "its virtual labels come from exemplars, of which a repeated row is one more",
    CheckedMultiSTLP(): "the scaling and the kernel's width count rows, and the slope is fitted on a draw of them",
    CheckedGroupTransfer(): "it shares MultiSTLP's scaling, width and slope, which count rows",
    CheckedSelectiveTransfer(): "it shares MultiSTLP's scaling, width and slope, which count rows",
    CheckedInverseCalibration(): "it never reads the source's weights, but repeated source rows move its scaling",
    CheckedARTL(): "a repeated row is its own nearest neighbour in the graph, and counts twice in the gaps of means",
    CheckedNaiveBayes(): "the slope is fitted on a fifth of the rows, and a repeated row can fall on both sides",
    UndoBiasSVM(): "the scaling counts rows, and the slope is fitted on a quarter of them",
    SubcategorySVM(max_rounds=1): "k-means and the least size of a sub-category count rows",
    LatentDomainSVM(n_domains=2): "reshaping deals out rows, so the copies of a row can go to different domains",
    LatentDomainSVM("cluster", n_domains=2): "the clusters' means and the least size of a domain count rows",
}


# `Learner` settles what these vary before any method runs: narrow sparse rows become dense, and labels become codes.
CHECKS_OF_THE_SHELL = {
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_sample_weight_equivalence_on_sparse_data",
    "check_classifiers_classes",
    "check_classifier_data_not_an_array",
    "check_dtype_object",
}


def checks():
    for listed, reason in WEIGHT_IS_NO_REPEAT.items():
        for estimator, check in estimator_checks_generator(listed):
            name = check.func.__name__
            if name in CHECKS_OF_THE_SHELL and not isinstance(listed, SourceOnlyClassifier):
                continue
            is_expected = name.startswith("check_sample_weight_equivalence")
            mark = pytest.mark.xfail(is_expected, reason=reason, raises=AssertionError, strict=True)
            yield pytest.param(estimator, check, marks=mark, id=f"{estimator}-{name}")


@pytest.mark.parametrize(("estimator", "check"), list(checks()))
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(discovery, "RESHAPING_STARTS", 1)
    if isinstance(estimator, GroupTransferNB) and check.func.__name__ == "check_decision_proba_consistency":
        # This one check ignores the tag that asks for features of 0 or more.
        estimator = make_pipeline(FunctionTransformer(np.abs), estimator)
    check(estimator)


AS_GIVEN = {"preprocess": None, "kernel": "linear", "tol": 1e-5}


@pytest.mark.parametrize(
    "estimator",
    [
        MultiSourceTransferSVM(**AS_GIVEN, mean_matching=None),
        GroupTransferSVM(**AS_GIVEN),
        SelectiveTransferSVM(**AS_GIVEN, C_target=0.1, mean_matching=None),
        InverseCalibrationSVM(**AS_GIVEN),
        GroupTransferNB(),
        UndoBiasSVM(preprocess=None),
        SubcategorySVM(1, preprocess=None),
        LatentDomainSVM(n_domains=1, preprocess=None),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_without_the_steps_that_count_rows_a_weight_is_a_repeat_up_to_the_slope(estimator):
    sample = shifted_blobs(features=4, rows=30, target_rows=60)
    X = np.abs(sample.X)
    times = np.where(sample.domain < 0, 1, np.random.default_rng(0).integers(5, size=len(X)))

    def direction(rows, weights):
        labels = sample.y[rows] if estimator.needs_target_labels else None
        known = sample.domain[rows], sample.group[rows], sample.totals
        odds = clone(estimator).fit(X[rows], sample.y[rows], *known, weights, labels).decision_function(X)
        return (odds - odds.mean()) / odds.std()

    rows = np.arange(len(X))
    repeated = direction(np.repeat(rows, times), None)
    np.testing.assert_allclose(direction(rows, times), repeated, atol=0.05)
    if not isinstance(estimator, InverseCalibrationSVM):
        assert np.abs(direction(rows, None) - repeated).max() > 0.05


@pytest.mark.parametrize("kind", [SourceOnlyClassifier, AutoClassifier, LowRankExemplarClassifier])
def test_weights_are_relative_and_a_row_of_weight_zero_is_left_out(kind):
    X, y = shifted_blobs(rows=40).source
    weights = np.random.default_rng(0).integers(4, size=len(y))
    kept = weights > 0
    expected = kind().fit(X[kept], y[kept], sample_weight=weights[kept]).predict_proba(X)
    np.testing.assert_allclose(kind().fit(X, y, sample_weight=8 * weights).predict_proba(X), expected, atol=1e-5)
