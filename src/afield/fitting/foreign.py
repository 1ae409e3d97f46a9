"""Fitting another library's estimator, or a Pipeline, to a problem."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from afield.arrays import Array
from afield.errors import InputError
from afield.messages import note
from afield.numerics.matrices import is_sparse, stack_rows
from afield.predictors.foreign import Foreign, stored
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.totals.matching import given_totals
from afield.totals.totals import Totals

MASK = -1  # the label of a target row


def fit_foreign(estimator: Any, problem: Problem) -> tuple[Foreign, Findings, Array | None]:
    """Fit on stacked rows if the estimator takes `sample_domain`, as skada's do, and else on the source alone."""
    name = type(estimator).__name__
    target = problem.target
    groups = problem.groups
    tags = get_tags(estimator) if hasattr(estimator, "__sklearn_tags__") else None
    if tags is not None and tags.estimator_type not in ("classifier", None):
        raise InputError(f"method must be a classifier, but {name} is a {tags.estimator_type}.")
    _refuse_frozen(estimator)
    if target is not None:
        _refuse_wrappers(estimator)
    sparse = is_sparse(problem.source) and (tags is None or tags.input_tags.sparse)
    # Stacking hands all metadata to its final estimator, whether or not that takes it.
    is_stacking = any(isinstance(part, StackingClassifier) for part in _parts(estimator))
    taken = set() if is_stacking else metadata_taken(estimator)
    if problem.target_weights is not None:  # totals that count people would mislead it about rows
        taken.discard("totals")
    weights = _weights(estimator, problem, taken)
    # Stacked rows get their classes' positions as labels, so that -1 can mask the target's.
    labels = np.arange(len(problem.classes)) if "sample_domain" in taken else problem.classes
    try:
        if "sample_domain" in taken:
            _fit_stacked(estimator, problem, sparse, "totals" in taken)
        else:
            estimator.fit(stored(problem.source, sparse).copy(), labels[problem.labels], **weights)
    except ValueError as error:
        remedy = " It may need a target." if taken and target is None else ""
        raise InputError(f"{name} could not be fitted: {error}{remedy}") from error
    adapts = "sample_domain" in taken and target is not None
    if adapts and MASK in getattr(estimator, "classes_", ()):
        raise _mask_as_class(estimator)
    if target is not None and not adapts:
        note(f"{name} takes no sample_domain, so it was fitted on the source alone.")
    if groups is not None and "totals" not in taken:
        note(f"{name} does not learn from totals. They only sharpen the probabilities of the target's own rows.")

    predictor = Foreign(estimator, labels, problem.source_shares > 0, sparse)
    findings = Findings(f"{name} was fitted on the source{' and the target' if adapts else ' alone'}.")
    return predictor, findings, None if target is None else given_totals(predictor.scores(target), problem.groupings)


def _weights(estimator: Any, problem: Problem, taken: set[str]) -> dict[str, Array]:
    if (problem.weights == 1).all():
        return {}
    if "sample_domain" in taken or not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(f"{type(estimator).__name__} cannot be given the source's weights. Use the method 'auto'.")
    return {"sample_weight": problem.weights}


def metadata_taken(estimator: Any) -> set[str]:
    names = ("sample_domain", "totals")
    taken = {name for name in names if has_fit_parameter(estimator, name)}
    with config_context(enable_metadata_routing=True), suppress(NotImplementedError):  # AdaBoost routes nothing
        taken |= get_routing_for_object(estimator).consumes("fit", names)
    return taken


def _parts(estimator: Any) -> list[Any]:
    """The estimator, and those inside it at any depth."""
    parameters = estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}
    return [estimator, *(value for value in parameters.values() if hasattr(value, "fit"))]


def _refuse_frozen(estimator: Any) -> None:
    if any(isinstance(part, FrozenEstimator) for part in _parts(estimator)):
        raise InputError(
            "A FrozenEstimator cannot be the method, or a part of it: a method is given afield's encoding of the "
            "columns, which is not what that model was fitted on. Pass an unfitted estimator. "
            "To adapt a model that you already have, pass it as base= instead."
        )


def _refuse_wrappers(estimator: Any) -> None:
    """Voting, bagging, stacking and calibration pass `sample_domain` on, but read every row's label themselves."""
    for part in _parts(estimator):
        is_wrapper = isinstance(part, MetaEstimatorMixin) and not isinstance(part, BaseSearchCV) and is_classifier(part)
        if is_wrapper and not has_fit_parameter(part, "sample_domain") and "sample_domain" in metadata_taken(part):
            raise _mask_as_class(part)


def _mask_as_class(estimator: Any) -> InputError:
    return InputError(
        f"{type(estimator).__name__} reads a label on every row, so it would take the target's unlabelled rows for a "
        "class. Pass the estimator inside it as the method, or leave out the target."
    )


def _fit_stacked(estimator: Any, problem: Problem, sparse: bool, takes_totals: bool) -> None:
    parts = [problem.source] if problem.target is None else [problem.source, problem.target]
    masks = np.full(sum(part.shape[0] for part in parts[1:]), MASK)
    metadata: dict[str, Any] = {"sample_domain": np.concatenate([problem.domains + 1, masks])}
    if takes_totals and (groups := problem.groups) is not None:
        own = np.where(groups.index >= 0, groups.index, np.nan)
        metadata["sample_group"] = np.concatenate([np.full(len(problem.labels), np.nan), own])
        names, classes = (tuple(range(size)) for size in groups.counts.shape)
        metadata["totals"] = Totals(names, classes, groups.counts, noise=float(groups.variance.mean()))
    with config_context(enable_metadata_routing=True):
        estimator.fit(stored(stack_rows(parts), sparse), np.concatenate([problem.labels, masks]), **metadata)
