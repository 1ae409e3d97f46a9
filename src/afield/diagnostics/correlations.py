"""Which features go with the predictions, before and after adapting."""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.moments import Moments, correlations, leading, ratio
from afield.diagnostics.records import Correlations
from afield.numerics.matrices import dense, is_sparse

CORRELATIONS_SHOWN = 10
LEAST_CORRELATION = 0.07  # on each side of a reversal
RIDGE_FEATURES = 400


def source_only_proba(source: Matrix, stats: Moments, labels: Array, classes: Array, rows: Matrix) -> Array:
    """Rough probabilities of `classes` for `rows`, by ridge regression on the source's most telling features."""
    truth = (labels[:, None] == classes).astype(np.float64)
    strength = np.abs(correlations(source, stats.variance, truth)).max(axis=1)
    kept = np.sort(np.argsort(-strength, kind="stable")[:RIDGE_FEATURES])
    kept_source = source[:, kept]
    kept_rows = rows[:, kept]
    mean = stats.mean[kept]
    if not is_sparse(source):
        kept_source = kept_source - mean
        kept_rows = kept_rows - mean
        mean = np.zeros(len(kept))
    factors = ratio(np.ones(len(kept)), np.sqrt(stats.variance[kept]))
    gram = (dense(kept_source.T @ kept_source) - len(labels) * np.outer(mean, mean)) * np.outer(factors, factors)
    products = factors[:, None] * (kept_source.T @ (truth - truth.mean(axis=0)))
    weights = factors[:, None] * np.linalg.solve(gram + len(kept) * np.eye(len(kept)), products)
    return np.clip(kept_rows @ weights - mean @ weights + truth.mean(axis=0), 0, 1)


def are_reversed(before: Array, after: Array) -> Array:
    return (before * after < 0) & (np.minimum(np.abs(before), np.abs(after)) >= LEAST_CORRELATION)


def leading_correlations(
    rows: Matrix,
    stats: Moments,
    proba: Array,
    unadapted: Array | None,
    classes: Sequence[str],
    names: Sequence[str],
    columns: Sequence[str],
    is_base: bool = False,
) -> Correlations | None:
    """The features most correlated over `rows` with `proba` or `unadapted`, each with the class that it points to."""
    views = [proba] if unadapted is None else [proba, unadapted]
    found = np.stack([correlations(rows, stats.variance, view) for view in views])
    # With two classes, a sign says which one a feature points to.
    pointed = np.ones(len(names), dtype=int) if len(classes) == 2 else np.abs(found).max(axis=0).argmax(axis=1)
    found = np.round(found[:, np.arange(len(names)), pointed], 2)
    kinds = columns if len(classes) == 2 else [classes[position] for position in pointed]
    # A reversal is shown however weak it is, as it is what a reader most needs to see.
    shown = leading(np.abs(found).max(axis=0) + 3 * are_reversed(found[-1], found[0]), kinds, CORRELATIONS_SHOWN)
    if not len(shown):
        return None
    shown = shown[np.argsort(-np.abs(found[0, shown]), kind="stable")]
    return Correlations(
        names=tuple(names[feature] for feature in shown),
        classes=tuple(classes[position] for position in pointed[shown]),
        after=found[0, shown],
        before=None if unadapted is None else found[1, shown],
        is_base=is_base,
    )
