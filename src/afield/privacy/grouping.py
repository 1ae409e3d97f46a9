"""Forming groups from features alone, for rows that have no natural ones."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from afield.arrays import Array
from afield.encoding.features import ColumnOptions, fit_encoding
from afield.errors import InputError, listing
from afield.io.cells import as_text, is_numeric
from afield.io.options import Reading
from afield.io.outputs import check_outputs
from afield.io.reading import read_table
from afield.io.table import Table
from afield.io.writing import check_table_path, write_batches
from afield.privacy.clusters import random_groups, similar_groups
from afield.privacy.noise import DEFAULT_EPSILON, check_epsilon

GROUPINGS = {"similarity": similar_groups, "random": random_groups}


def default_size(epsilon: float, rows: int) -> int:
    """A size in step with the noise (see benchmarks/privacy.py) that leaves a dozen groups, as few prove little."""
    return max(10, min(round(30 / epsilon), rows // 12))


def form_groups(
    rows: Any,
    *,
    label: str | int | None,
    size: int | None = None,
    epsilon: float = DEFAULT_EPSILON,
    by: str = "similarity",
    ignore: str | Sequence[Any] = (),
    random_state: int = 0,
    output: str | os.PathLike[str] | None = None,
    column: str = "group",
    kinds: Mapping[Any, str] | None = None,
    unknown: Mapping[Any, Any] | None = None,
    reading: Reading | None = None,
) -> Array:
    """Put rows into groups that depend on their features, and never on their labels or their order.

    Parameters
    ----------
    rows : path, frame, array or sparse matrix
        The rows to group.
    label : str or None
        The column of labels, which is never read; None if there is none. It has no default, since groups formed from
        the labels would give them away.
    size : int, optional
        About how many rows a group has. By default, what teaches most at `epsilon`.
    epsilon : float, default 1
        The privacy that the totals will be released at.
    by : {"similarity", "random"}, default "similarity"
        How rows are put together.
    ignore : str or list of str, optional
        Other columns to leave out. Name every one that is as private as the label.
    random_state : int, default 0
        The seed.
    output : path, optional
        A file to write the rows to, with their groups.
    column : str, default "group"
        The name of that file's new column.
    kinds, unknown, reading : optional
        As in `afield.fit`.

    Returns
    -------
    array of shape (rows,)
        Each row's group, numbered from 1.

    Notes
    -----
    Groups come from k-means with bounded sizes on the features' leading principal components. They do not depend on the
    order of the rows, and identical rows share a group; other than that, a group has from 0.7 to 1.4 times `size` rows.
    The default size is 30/epsilon, made smaller where that would give under a dozen groups, and never below 10.

    Examples
    --------
    >>> import afield
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"dose": [0.1, 9.1, 0.2, 9.2, 0.3, 9.3]})
    >>> groups = afield.form_groups(rows, label=None, size=4)
    >>> sorted(rows.groupby(groups)["dose"].agg(list))
    [[0.1, 0.2, 0.3], [9.1, 9.2, 9.3]]
    """
    check_epsilon(epsilon)
    for name, value, least in (("size", 2 if size is None else size, 2), ("random_state", random_state, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if by not in GROUPINGS:
        raise InputError(f"There is no grouping by {by!r}. Choose from {listing(GROUPINGS)}.")
    if not isinstance(label, str | int | None):
        raise InputError("label must be the name of the column to leave out, or None if the rows hold no labels.")
    check_table_path(output)
    check_outputs([output], [rows])
    private = [*([] if label is None else [label]), *([ignore] if isinstance(ignore, str) else ignore)]
    table = read_table(rows, "the rows", names=private, unread=private, reading=reading)
    table.require([*private, *(kinds or ()), *(unknown or ())])
    if output is not None and table.positions([column])[0] >= 0:
        raise InputError(f"There is a column {column!r} in {table.title} already. Name the new one with --column.")

    features, order = _sorted_by_content(table.without(private))
    X = fit_encoding([features], options=ColumnOptions(kinds or {}, unknown or {})).transform(features)
    size = size or default_size(epsilon, len(table))
    groups = np.empty(len(table), dtype=np.int64)
    groups[order] = GROUPINGS[by](X, size, np.random.default_rng(random_state)) + 1
    if output is not None:
        write_batches(output, [pa.table([*table.cells.columns, groups], names=[*table.names, column])])
    return groups


def _sorted_by_content(table: Table) -> tuple[Table, Array]:
    """An encoding is fitted on sampled rows, so it would otherwise depend on their order."""
    if table.matrix is not None or not table.names:
        return table, np.arange(len(table))
    columns = [cells if is_numeric(cells) else as_text(cells) for cells in table.cells.columns]
    frame = pa.table(columns, names=list(map(str, range(len(columns))))).to_pandas()
    order = np.argsort(pd.util.hash_pandas_object(frame, index=False).to_numpy())
    return table.take(order), order
