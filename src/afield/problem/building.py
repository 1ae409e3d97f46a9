"""Checking raw arrays, and making a `Problem` of them."""

from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.errors import InputError, listing
from afield.problem.problem import Problem
from afield.problem.rows import checked_rows, stored_as, suits_sparse, without_wild_cells
from afield.totals.groups import match_groups, new_classes
from afield.totals.totals import as_totals


def build_problem(
    source: Matrix,
    labels: Any,
    *,
    domain: Any = None,
    weights: Any = None,
    target: Matrix | None = None,
    group: Any = None,
    totals: Any = None,
    source_positions: Array | None = None,
    people: Any = None,
    target_people: Any = None,
) -> Problem:
    """Check and gather a problem.

    `labels`, `domain`, `weights` and `people` go with source rows, `group` and `target_people` with target rows.
    """
    source = checked_rows(source, "source")
    rows = source.shape[0]
    labels = one_per_row(labels, rows, "label")
    domain = np.zeros(rows, dtype=int) if domain is None else one_per_row(domain, rows, "domain")
    weights = np.ones(rows) if weights is None else _checked_weights(weights, rows)
    positions = np.arange(rows) if source_positions is None else source_positions
    people = None if people is None else one_per_row(people, rows, "id")
    if not weights.all():
        kept = np.flatnonzero(weights)
        source, labels, domain, weights, positions = (v[kept] for v in (source, labels, domain, weights, positions))
        people = None if people is None else people[kept]
    classes, codes = _encode_labels(labels)
    domains, domain_names = pd.factorize(domain, sort=True, use_na_sentinel=False)

    if target is not None:
        target = checked_rows(target, "target")
        if target.shape[1] != source.shape[1]:
            raise InputError(f"The target has {target.shape[1]} columns, but the source has {source.shape[1]}.")
    if target_people is not None:
        target_people = one_per_row(target_people, 0 if target is None else target.shape[0], "id")
    people, target_people = person_codes(people, target_people)
    groups = None
    if totals is not None:
        if target is None or group is None:
            raise InputError("Totals need the target's rows, and each row's group. Give both.")
        group, totals = one_per_row(group, target.shape[0], "group"), as_totals(totals)
        classes, codes = _with_classes(new_classes(group, totals, classes), classes, codes)
        groups = match_groups(group, totals, classes)

    as_sparse = suits_sparse(source)
    target = None if target is None else without_wild_cells(stored_as(target, as_sparse))
    names = tuple(str(name) for name in domain_names)
    source = without_wild_cells(stored_as(source, as_sparse))
    return Problem(classes, source, codes, weights, domains, names, positions, target, groups, people, target_people)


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


def _checked_weights(weights: Any, rows: int) -> Array:
    checked = one_per_row(weights, rows, "sample_weight").astype(np.float64)
    if not np.isfinite(checked).all() or (checked < 0).any():
        raise InputError("sample_weight must be finite and not negative.")
    if not checked.any():
        raise InputError("Every source row's sample_weight is zero, so there is nothing to learn from.")
    return checked


def _encode_labels(labels: Array) -> tuple[Array, Array]:
    codes, classes = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise InputError(f"Source row {np.argmax(codes < 0)} (counting from 0) has no label (NaN or None).")
    if classes.dtype.kind == "f" and not (np.isfinite(classes) & (classes == np.round(classes))).all():
        raise InputError(
            f"Unknown label type: continuous, with values such as {listing(classes, 3)}. "
            "afield predicts classes, so cut the label into a few first."
        )
    if len(classes) < 2:
        raise InputError(f"The source has only one class, {listing(classes)}. A classifier needs at least two.")
    return np.asarray(classes, dtype=labels.dtype), codes


def _with_classes(extra: tuple[Any, ...], classes: Array, codes: Array) -> tuple[Array, Array]:
    if not extra:
        return classes, codes
    merged, positions = np.unique(np.concatenate([classes, np.array(extra)]), return_inverse=True)
    return merged, positions[codes]
