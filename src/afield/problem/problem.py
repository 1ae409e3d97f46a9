"""One transfer problem, checked."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.predictors.columns import Columns
from afield.problem.partitions import Rows, as_rows
from afield.totals.groups import Groups


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a learner may see. It has no place for the target's labels.

    Rows are finite float32 or float64, and may be the caller's own memory: never write to them. They are CSR
    if wide and mostly zero, else dense, whichever way they came, so dense and sparse input give one model.
    """

    classes: Array  # (k,) the user's labels, sorted; one that only the totals name has no source row
    source: Matrix  # (n, features)
    labels: Array  # (n,) positions in `classes`
    weights: Array  # (n,) all positive
    domains: Array  # (n,) positions in `domain_names`
    domain_names: tuple[str, ...]
    source_positions: Array  # (n,) where each source row stood in the caller's X
    target: Matrix | None = None
    groups: Groups | None = None
    # Whose row each is, as codes from 0 that the source and the target share. A fold keeps a person's rows together.
    people: Array | None = None  # (n,)
    target_people: Array | None = None  # (target rows,)
    columns: Columns | None = None  # where a table's own columns stand among the features

    @property
    def source_rows(self) -> Rows:
        """A learner that reads rows only through this and `target_rows` also runs on a cluster."""
        return as_rows(self.source)

    @property
    def target_rows(self) -> Rows | None:
        return None if self.target is None else as_rows(self.target)

    @property
    def source_people(self) -> Array:
        """Whose each source row is. Where that is not known, each is another person's."""
        return np.arange(len(self.labels)) if self.people is None else self.people

    @property
    def source_shares(self) -> Array:
        return np.bincount(self.labels, self.weights, len(self.classes)) / self.weights.sum()
