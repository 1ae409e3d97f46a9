"""Turning labelled rows into totals that can be handed over."""

import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.options import Reading
from afield.io.outputs import check_outputs
from afield.io.writing import check_table_path, write_table
from afield.messages import note, warn
from afield.names import name_key, name_text
from afield.numerics.matrices import group_sums
from afield.numerics.pooling import merge_small
from afield.privacy.counting import GroupCounts, columns_like_label, count_labels
from afield.privacy.noise import DEFAULT_EPSILON, check_epsilon, private_release
from afield.totals.release import MEMBERS_COLUMN, NOISE_COLUMN, members_text, noise_text
from afield.totals.totals import Totals

DEFAULT_MIN_SIZE = 10

# From here on, over 98% of counts are released as they are.
WEAK_EPSILON = 10


def release_totals(
    rows: Any,
    *,
    label: Any,
    classes: Sequence[Any],
    group: Any,
    epsilon: float | None = None,
    exact: bool = False,
    min_size: int | None = None,
    output: str | os.PathLike[str] | None = None,
    reading: Reading | None = None,
) -> Totals:
    """Count each group's classes, with noise that gives label differential privacy.

    Parameters
    ----------
    rows : path or frame
        The labelled rows.
    label : str or array-like
        A column's name, or one value a row.
    classes : list
        Every class that a label may be. The list is public, so write it down without looking at the labels.
    group : str, list of str or array-like
        Each row's group, which is public.
    epsilon : float, default 1
        The privacy spent. Each call spends this much again.
    exact : bool, default False
        Release true counts instead, with no formal guarantee.
    min_size : int, default 10
        With `exact`, groups of fewer rows are merged.
    output : path, optional
        A CSV, TSV or Parquet file to write the totals to.
    reading : Reading, optional
        How the file is written, where it does not show that itself.

    Returns
    -------
    Totals
        They declare their noise, and `afield.fit` takes them as they are.

    Notes
    -----
    The noise is discrete Laplace, drawn by OpenDP, and takes no seed. With two classes its scale is 1/epsilon on the
    first count, and the second is the group's remainder. With more it is 2/epsilon on every count, since changing one
    label moves two.

    Nothing else in the file depends on the labels. The classes are listed as given, whether or not any row has them.
    Every group is listed, sorted by name, since the order of the rows may follow their labels. A grouped row with a
    blank or unlisted label stops the release, as dropping it would show in its group's size. The label's own column is
    refused as a group; if another group column matches the label under any names, or nearly (a normalised mutual
    information over 0.6), the release warns and claims no guarantee.

    With `exact`, groups under `min_size` are pooled by size alone, smallest first, and any left over join the smallest
    pool or group. The file lists each pool's members, so the builder keeps the original group column. If a group is
    then all of one class, nothing is written, and the message gives a `min_size` that would do. Rows with no label are
    skipped.

    Examples
    --------
    >>> import afield
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"ward": ["A"] * 30 + ["B"] * 30, "disease": ["ill", "well", "well"] * 20})
    >>> totals = afield.release_totals(rows, label="disease", classes=["ill", "well"], group="ward", epsilon=1)
    >>> totals.groups, round(totals.noise, 2)
    (('A', 'B'), 1.84)
    """
    _check_options(epsilon, exact, min_size)
    _check_classes(classes)
    check_table_path(output)
    check_outputs([output], [rows])
    counted = count_labels(rows, label, list(classes), group, skip_unlabelled=exact, reading=reading)
    headings = [*counted.group_columns, *map(name_text, classes), NOISE_COLUMN, MEMBERS_COLUMN]
    if clashes := [heading for place, heading in enumerate(headings) if heading in headings[:place]]:
        raise InputError(f"The totals would have two columns named {listing(clashes)}. Rename the column or the class.")

    epsilon = epsilon or DEFAULT_EPSILON
    min_size = min_size or DEFAULT_MIN_SIZE
    if exact:
        pools = _mixed_pools(counted, min_size)
        counts = _pooled_counts(counted.counts, pools)
        variance = 0.0
    else:
        pools = np.arange(len(counted.counts))
        counts, variance = private_release(counted.counts, epsilon)
    keys, members = _pool_names(counted, pools)
    if output is not None:
        table = pd.DataFrame(keys, columns=counted.group_columns)
        table[list(map(name_text, classes))] = counts
        if not exact:
            table[NOISE_COLUMN] = noise_text(epsilon, variance)
        if any(texts := list(map(members_text, members))):
            table[MEMBERS_COLUMN] = texts
        write_table(output, table)

    if copies := columns_like_label(counted.group_columns, counted.keys, counted.counts):
        _warn_of_copies(copies)
    if exact:
        _warn_of_exact(members, min_size)
    elif not copies:
        _note_spent(epsilon, variance)
    merged = tuple(members) if len(members) < len(pools) else None
    return Totals(tuple(map(name_text, keys)), tuple(classes), counts, variance, members=merged)


def _check_options(epsilon: float | None, exact: bool, min_size: int | None) -> None:
    if not isinstance(exact, bool | np.bool_):
        raise InputError(f"exact must be True or False, not {exact!r}.")
    if exact and epsilon is not None:
        raise InputError("Exact counts have no noise, and so no epsilon. Give --epsilon or --exact, not both.")
    if epsilon is not None:
        check_epsilon(epsilon)
    if min_size is not None and not exact:
        raise InputError("--min-size goes with --exact. Noise protects small groups as well as large ones.")
    if min_size is not None and (not isinstance(min_size, Integral) or min_size < 2):
        raise InputError(f"--min-size must be a whole number of at least 2, not {min_size!r}.")


def _check_classes(classes: Any) -> None:
    is_list = isinstance(classes, Sequence | np.ndarray | pd.Index) and not isinstance(classes, str)
    keys = [name_key(name) for name in classes] if is_list else []
    if len(keys) < 2 or "" in keys or len(set(map(name_text, classes))) < len(keys):
        raise InputError(
            f"List two or more different classes, as in --classes ill,well or classes=['ill', 'well'], not {classes!r}."
        )


def _mixed_pools(counted: GroupCounts, min_size: int) -> Array:
    """Each group's pool. Merging is never steered by the labels: a pool of one class stops the release instead."""
    sizes = counted.counts.sum(axis=1)
    noisy = f"release noisy counts with --epsilon {DEFAULT_EPSILON:g} in place of --exact"
    if sizes.sum() < min_size:
        raise InputError(f"There are only {sizes.sum()} rows, fewer than --min-size {min_size}. Instead, {noisy}.")
    pools = merge_small(sizes, min_size)
    if (is_pure := _of_one_class(_pooled_counts(counted.counts, pools))).any():
        names = listing(name_text(counted.keys[group]) for group in np.flatnonzero(is_pure[pools]))
        size = _size_that_mixes(counted.counts, min_size)
        remedy = f"Use --min-size {size}, or" if size else "No --min-size would do, so"
        raise InputError(
            f"Nothing was released: group {names} is all of one class, so exact counts would give its labels away. "
            f"{remedy} {noisy}. Keep this message to yourself."
        )
    return pools


def _pool_names(counted: GroupCounts, pools: Array) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """For each pool, its cell in each group column, as "North + South"; and its groups' whole names."""
    pooled: list[list[tuple[str, ...]]] = [[] for _ in range(pools.max() + 1)]
    for pool, key in zip(pools.tolist(), counted.keys, strict=True):
        pooled[pool].append(key)
    cells = [tuple(" + ".join(dict.fromkeys(parts)) for parts in zip(*keys, strict=True)) for keys in pooled]
    return cells, [tuple(map(name_text, keys)) for keys in pooled]


def _warn_of_copies(columns: list[str]) -> None:
    warn(
        f"The groups in {listing(columns)} match the label, or nearly. Each row's group is public, so whoever gets the "
        "rows can read their labels, whatever the noise. Unless that column is no secret, share neither it nor these "
        "totals, and group by something else. Keep this message to yourself."
    )


def _warn_of_exact(members: list[tuple[str, ...]], min_size: int) -> None:
    if merged := [names for names in members if len(names) > 1]:
        note(f"Merged {sum(map(len, merged))} groups into {len(merged)}, so that each has at least {min_size} rows.")
    warn(
        "Exact counts give no formal guarantee of privacy: whoever knows the other labels in a group, or has a second "
        "release of the same rows, can work out a label."
    )


def _note_spent(epsilon: float, variance: float) -> None:
    note(
        f"These totals have label differential privacy at epsilon {epsilon:g}: each count has noise with a standard "
        f"deviation of {variance**0.5:.2g}. Each further release of the same rows spends more privacy, as the epsilons "
        "add up, so keep this one and share copies of it."
    )
    if epsilon >= WEAK_EPSILON:
        warn(f"At epsilon {epsilon:g} nearly every count is exact, which protects next to nothing. Use 4 or less.")


def _pooled_counts(counts: Array, pools: Array) -> Array:
    return group_sums(counts, pools, pools.max() + 1).astype(np.int64)


def _of_one_class(counts: Array) -> Array:
    return counts.max(axis=1) == counts.sum(axis=1)


def _size_that_mixes(counts: Array, min_size: int) -> int | None:
    """A larger minimum size at which no pool is all of one class, if there is one."""
    sizes = counts.sum(axis=1)
    while min_size < sizes.sum():
        min_size = min(min_size + 1 + min_size // 10, int(sizes.sum()))
        if not _of_one_class(_pooled_counts(counts, merge_small(sizes, min_size))).any():
            return min_size
    return None
