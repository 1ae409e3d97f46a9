"""Groups are public, so groups that copy the label give it away whatever the noise."""

from typing import Any

import numpy as np
from scipy.special import entr

from afield.arrays import Array
from afield.errors import InputError
from afield.io.frames import column_cells
from afield.io.table import Table
from afield.numerics.matrices import group_sums
from afield.problem.roles import column_holding, copied_column, named_columns, role_values

# Of normalised mutual information. Of two even classes, a copy with 5% of errors has 0.7, and so has one that splits
# each class in two. A dozen groups of similar rows, which are no secret, have under 0.45 however pure they are.
MATCH = 0.6


def refuse_label_as_group(label: Any, group: Any, table: Table) -> None:
    """Refuse the label's own column, whether each argument names it or holds its values."""
    label_columns = _columns_of(label, table, "label")
    group_columns = _columns_of(group, table, "group")
    if label_columns or group_columns:
        is_own = bool(label_columns & group_columns)
    else:
        is_own = role_values(label, table, "label").tolist() == role_values(group, table, "group").tolist()
    if is_own:
        name = repr(min(label_columns)) if label_columns else "The group"
        raise InputError(f"{name} is the label, so it cannot name the groups, which are public.")


def columns_like_label(columns: list[str], keys: list[tuple[str, ...]], counts: Array) -> list[str]:
    """The group columns that match the label, given each group's cells in them and its true (groups, k) counts."""
    matching = []
    for column, cells in zip(columns, zip(*keys, strict=True), strict=True):
        values, index = np.unique(cells, return_inverse=True)
        if _shared_information(group_sums(counts, index, len(values))) > MATCH:
            matching.append(column)
    return matching


def _columns_of(role: Any, table: Table, what: str) -> set[str]:
    if names := named_columns(role, table):
        return {table.column(name).name for name in names}
    name = copied_column(role, table) or column_holding(column_cells(role_values(role, table, what)), table)
    return set() if name is None else {name}


def _shared_information(counts: Array) -> float:
    """A contingency table's mutual information over its margins' mean entropy: 1 for a recoding, 0 if unrelated."""
    margins = _entropy(counts.sum(axis=0)) + _entropy(counts.sum(axis=1))
    return float(2 * (1 - _entropy(counts.ravel()) / margins)) if margins else 0.0


def _entropy(counts: Array) -> float:
    return float(entr(counts / counts.sum()).sum())
