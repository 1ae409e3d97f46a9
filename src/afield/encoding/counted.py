"""Telling a table of cells with counts from a table of weighted respondents.

A respondent's weight may be 1,000, but a category that only they hold still names one person. So weights count as
people only where the rows cannot be respondents: each is another combination of three or more columns, and most
combinations are there. People repeat some combinations long before they fill so many.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.encoding.columns.vocabulary import FEWEST_PEOPLE
from afield.io.cells import distinct_text
from afield.io.table import Table

FEWEST_AXES = 3  # people by waves fill a grid of two
MOST_CELLS = 100_000
MOST_REPEATED_VALUES = 2**23  # past this, the people are thinned in proportion


def one_row_each(table: Table, weights: Array, groups: Sequence[Array]) -> Table:
    """The people of a table of cells, one to a row. Any other table is given back as it is."""
    if not _may_be_counts(table, weights):
        return table
    cells = table.fetch()
    group_axes = [pd.factorize(group, use_na_sentinel=False)[0] for group in groups]
    columns = [distinct_text(column)[0] for column in cells.cells.columns]
    # What a group settles, as a state does its region, is no axis of its own.
    own = [codes for codes in columns if not any(_settles(group, codes) for group in group_axes)]
    axes = [codes for codes in (*group_axes, *own) if codes.any()]
    sizes = [int(codes.max()) + 1 for codes in axes]
    if len(axes) < FEWEST_AXES or prod(sizes) >= 2 * len(cells):
        return table
    if np.bincount(np.ravel_multi_index(axes, sizes)).max() > 1:
        return table
    is_alone = np.any([np.bincount(codes)[codes] == 1 for codes in columns], axis=0)
    return _repeated(cells, np.where(is_alone, weights.clip(max=1), weights))  # a lone value is crossed with nothing


def for_means(table: Table, weights: Array) -> Table:
    """The rows as often as their weights say, unless a mean of those would be mostly one row's value."""
    if not _may_be_counts(table, weights) or FEWEST_PEOPLE * weights.max() > weights.sum():
        return table
    return _repeated(table.fetch(), weights)


def _may_be_counts(table: Table, weights: Array) -> bool:
    return bool(table.names) and table.matrix is None and len(table) <= MOST_CELLS and not (weights % 1).any()


def _repeated(table: Table, weights: Array) -> Table:
    share = min(1, MOST_REPEATED_VALUES / (len(table.names) * weights.sum()))
    return table.take(np.repeat(np.arange(len(table)), np.ceil(share * weights).astype(np.intp)))


def _settles(group: Array, codes: Array) -> bool:
    of_group = np.empty(group.max() + 1, dtype=codes.dtype)
    of_group[group] = codes
    return bool((of_group[group] == codes).all())
