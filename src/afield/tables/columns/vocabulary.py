"""Which words or categories earn a feature."""

import numpy as np

from afield.arrays import Array
from afield.tables.limits import FEWEST_TARGET_ROWS


def choose_terms(in_source: Array, in_target: Array, fewest_source_rows: int, most: int) -> tuple[Array, Array]:
    """The positions of the terms to keep, ascending, and how many rows hold each, given those counts on each side.

    A count of a few target rows is taken as none, so that it leaves no trace in the model.
    """
    in_target = np.where(in_target >= FEWEST_TARGET_ROWS, in_target, 0)
    rows = in_source + in_target
    kept = np.flatnonzero((in_source >= fewest_source_rows) | (in_target > 0))
    kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:most]])
    return kept, rows[kept]
