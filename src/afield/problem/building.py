"""Checking raw arrays, and making a `Problem` of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.encoding.matrices import (
    HISTOGRAM_COLUMNS,
    NO_HISTOGRAM,
    checked_rows,
    is_histogram,
    is_wide_and_sparse,
    stored_as,
    suits_sparse,
    without_wild_cells,
)
from afield.errors import InputError
from afield.numerics.matrices import check_rows_by_classes
from afield.numerics.sampling import sample_positions
from afield.problem.classes import class_codes, settle_classes
from afield.problem.problem import GivenBase, Problem
from afield.problem.rows import is_remote
from afield.totals.groupings import match_groupings, pair_totals
from afield.totals.groups import Groups

HISTOGRAM_ROWS = 4000


def build_problem(
    source: Matrix,
    labels: Any,
    *,
    domain: Any = None,
    weights: Any = None,
    target: Matrix | None = None,
    group: Any = None,
    totals: Any = None,
    matched: Sequence[Groups] = (),
    target_weights: Any = None,
    target_labels: Any = None,
    base: GivenBase | None = None,
    classes: Array | None = None,
    source_positions: Array | None = None,
    people: Any = None,
    target_people: Any = None,
    histogram: bool | None = None,
) -> Problem:
    """Check and gather a problem. The source may have no rows.

    `labels`, `domain`, `weights` and `people` go with source rows. `group` has a column or several for the target's
    rows, and `totals` a table or several; `matched` are the same, already matched. A target label is None or NaN
    where it is unknown. `classes` are those that the caller has already settled, as is `histogram` unless None.
    """
    rows = source.shape[0]
    source = _checked(source, "source") if rows else source
    labels = one_per_row(labels, rows, "label")
    domain = np.zeros(rows, dtype=int) if domain is None else one_per_row(domain, rows, "domain")
    weights = np.ones(rows) if weights is None or not rows else _checked_weights(weights, rows, "source")
    positions = np.arange(rows) if source_positions is None else source_positions
    people = None if people is None else one_per_row(people, rows, "id")
    if not weights.all():
        kept = np.flatnonzero(weights)
        source, labels, domain, weights, positions = (v[kept] for v in (source, labels, domain, weights, positions))
        people = None if people is None else people[kept]
    domains, domain_names = pd.factorize(domain, sort=True, use_na_sentinel=False)

    if target is not None:
        target = _checked(target, "target")
        if target.shape[1] != source.shape[1]:
            raise InputError(f"The target has {target.shape[1]} columns, but the source has {source.shape[1]}.")
    target_rows = 0 if target is None else target.shape[0]
    if target_people is not None:
        target_people = one_per_row(target_people, target_rows, "id")
    if target_weights is not None:
        target_weights = _checked_weights(target_weights, target_rows, "target")
        target_weights = None if (target_weights == 1).all() else target_weights
    if target_labels is not None:
        target_labels = one_per_row(np.asarray(target_labels, object), target_rows, "target_labels")
    groupings = []
    if totals is not None:
        if target is None or group is None:
            raise InputError("Totals need the target's rows, and each row's group. Give both.")
        groupings = pair_totals(columns_of(group, target_rows, "group"), totals)
    if classes is None:
        classes = settle_classes(labels, groupings, target_weights, target_labels=target_labels)
    check_size(0 if target is None else target_rows, len(classes))
    known = None if target_labels is None else class_codes(target_labels, classes, "target_labels")
    known = None if known is None or (known < 0).all() else known
    matched = tuple(matched) or match_groupings(groupings, classes, target_weights, known)
    if not (rows or matched or base or known is not None):
        raise InputError("There is nothing to learn from. Give a source, a base, totals or some target labels.")

    as_sparse = _suits_sparse(source) if rows else target is not None and _suits_sparse(target)
    scores = 0 if base is None else base.score_features
    people, target_people = person_codes(people, target_people)
    problem = Problem(
        classes=classes,
        source=_stored(source, as_sparse),
        labels=class_codes(labels, classes, "The source"),
        weights=weights,
        domains=domains,
        domain_names=tuple(str(name) for name in domain_names),
        source_positions=positions,
        target=None if target is None else _stored(target, as_sparse, scores),
        groups=matched[0] if matched else None,
        people=people,
        target_people=target_people,
        other_groups=matched[1:],
        target_weights=target_weights,
        target_labels=known,
        base=base,
    )
    return settle_histogram(problem, histogram)


def settle_histogram(problem: Problem, histogram: bool | None) -> Problem:
    """The problem with `histogram` as given or, for None, as a sample of the source shows, or else of the target."""
    if histogram not in (None, True, False):
        raise InputError(f"histogram must be True, False or None, not {histogram!r}.")
    rows = problem.source_rows if len(problem.labels) else problem.target_rows
    width = problem.source.shape[1] - (0 if problem.base is None else problem.base.score_features)
    is_too_narrow = width < (1 if histogram else HISTOGRAM_COLUMNS)
    if rows is None or rows.sparse or is_too_narrow or not (histogram or histogram is None):
        return replace(problem, histogram=False)
    sample = rows.take(sample_positions(rows.shape[0], HISTOGRAM_ROWS))[:, :width]
    if histogram and sample.min() < 0:
        raise InputError(NO_HISTOGRAM)
    return replace(problem, histogram=bool(histogram or is_histogram(sample)))


def check_size(target_rows: int, classes: int) -> None:
    """Learners sample the source, but the target's logits and their matching to totals take four arrays."""
    check_rows_by_classes(target_rows, classes, 4, "Fit on a sample of the target, or merge some classes.")


def columns_of(values: Any, rows: int, name: str) -> dict[Any, Array]:
    """One value a row, or a frame or an array with several, by column."""
    if isinstance(values, dict):
        return {key: one_per_row(column, rows, name) for key, column in values.items()}
    if hasattr(values, "columns"):
        return {key: one_per_row(values[key], rows, name) for key in values.columns}
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return {place: one_per_row(column, rows, name) for place, column in enumerate(values.T)}
    return {None: one_per_row(values, rows, name)}


def person_codes(*sides: Array | None) -> list[Array | None]:
    """Each side's ids as codes from 0, the same on every side. A row with no id is a person of its own."""
    given = [ids for ids in sides if ids is not None]
    if not given:
        return list(sides)
    codes, distinct = pd.factorize(np.concatenate(given))
    is_blank = codes < 0
    codes[is_blank] = len(distinct) + np.arange(is_blank.sum())
    parts = iter(np.split(codes, np.cumsum([len(ids) for ids in given])[:-1]))
    return [None if ids is None else next(parts) for ids in sides]


def one_per_row(values: Any, rows: int, name: str) -> Array:
    array = np.asarray(values, dtype=object if isinstance(values, list) and None in values else None)
    if array.shape != (rows,):
        raise InputError(f"{name} needs one value for each of {rows} rows, but its shape is {array.shape}.")
    return array


def _checked_weights(weights: Any, rows: int, side: str) -> Array:
    checked = one_per_row(weights, rows, "sample_weight").astype(np.float64)
    if (is_bad := ~np.isfinite(checked) | (checked < 0)).any():
        row = is_bad.argmax()
        raise InputError(
            f"sample_weight must be finite and not negative, but {side} row {row} (counting from 0) has {checked[row]}."
        )
    if not checked.any():
        raise InputError(f"Every {side} row's weight is zero, so there is nothing to learn from.")
    return checked


def _checked(X: Matrix, side: str) -> Matrix:
    """Rows on a cluster come from a table's encoding, which refuses what is not finite."""
    return X if is_remote(X) else checked_rows(X, side)


def _suits_sparse(X: Matrix) -> bool:
    return is_wide_and_sparse(X.shape[1], X.filled_per_row) if is_remote(X) else suits_sparse(X)


def _stored(X: Matrix, as_sparse: bool, score_features: int = 0) -> Matrix:
    return X.stored(as_sparse) if is_remote(X) else without_wild_cells(stored_as(X, as_sparse), score_features)
