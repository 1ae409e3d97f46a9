"""Fitting another library's estimator, or a Pipeline, to a problem."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from afield.arrays import Array
from afield.messages import note
from afield.numerics.counts import sharpen
from afield.numerics.matrices import dense, softmax, stack_rows
from afield.predictors.foreign import Foreign
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.problem.totals import Totals


def fit_foreign(estimator: Any, problem: Problem) -> tuple[Foreign, Findings, Array | None]:
    """Fit on stacked rows if the estimator takes `sample_domain`, as skada's do, and else on the source alone."""
    name, target, groups = type(estimator).__name__, problem.target, problem.groups
    takes_sparse = not hasattr(estimator, "__sklearn_tags__") or get_tags(estimator).input_tags.sparse
    store = (lambda X: X) if takes_sparse else dense
    taken = _metadata_taken(estimator)
    if "sample_domain" in taken:
        labels = np.arange(len(problem.classes))  # so that -1 can mask the target's
        _fit_stacked(estimator, problem, store, "totals" in taken)
    else:
        labels = problem.classes
        estimator.fit(store(problem.source).copy(), labels[problem.labels])
    adapts = "sample_domain" in taken and target is not None
    if target is not None and not adapts:
        note(f"{name} takes no sample_domain, so it was fitted on the source alone.")
    if groups is not None and "totals" not in taken:
        note(f"{name} does not learn from totals. They only sharpen the probabilities of the target's own rows.")

    predictor = Foreign(estimator, labels, problem.source_shares > 0, takes_sparse)
    findings = Findings(f"{name} was fitted on the source{' and the target' if adapts else ' alone'}.")
    if target is None:
        return predictor, findings, None
    logits = predictor.scores(target)
    proba = softmax(logits) if groups is None else sharpen(logits, groups.index, groups.counts, groups.variance)
    return predictor, findings, proba


def _metadata_taken(estimator: Any) -> set[str]:
    names = ("sample_domain", "totals")
    with config_context(enable_metadata_routing=True):
        routed = get_routing_for_object(estimator).consumes("fit", names)
    return {name for name in names if name in routed or has_fit_parameter(estimator, name)}


def _fit_stacked(estimator: Any, problem: Problem, store: Any, takes_totals: bool) -> None:
    parts = [problem.source] if problem.target is None else [problem.source, problem.target]
    masks = np.full(sum(part.shape[0] for part in parts[1:]), -1)
    metadata: dict[str, Any] = {"sample_domain": np.concatenate([problem.domains + 1, masks])}
    if takes_totals and (groups := problem.groups) is not None:
        own = np.where(groups.index >= 0, groups.index, np.nan)
        metadata["sample_group"] = np.concatenate([np.full(len(problem.labels), np.nan), own])
        names, classes = (tuple(range(size)) for size in groups.counts.shape)
        metadata["totals"] = Totals(names, classes, groups.counts, noise=float(groups.variance.mean()))
    with config_context(enable_metadata_routing=True):
        estimator.fit(store(stack_rows(parts)), np.concatenate([problem.labels, masks]), **metadata)
