"""One pass over some rows: their scores, a sample of their features, and the columns that are no features."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.io.options import Reading
from afield.io.table import Table
from afield.messages import note
from afield.numerics.matrices import stack_rows
from afield.problem.roles import column_names_in, group_columns, has_column, loaded, read_weights, warn_if_out_of_order
from afield.progress import track
from afield.totals.groupings import Grouping
from afield.totals.groups import Groups


@dataclass(frozen=True, eq=False)
class Roles:
    """What the caller says of the rows, each as a column's name or as one value a row."""

    group: Any = None
    totals: Any = None
    weight: Any = None
    keep: Sequence[Any] = ()  # other columns that it will read
    default_weight: str | None = None  # a column that is used if the rows have it

    @classmethod
    def of(cls, rows: Any, group: Any, totals: Any, weight: Any, keep: Sequence[Any] = ()) -> "Roles":
        if (group is None) != (totals is None):
            raise InputError("To use totals, give both the rows' group and the groups' totals.")
        warn_if_out_of_order(group, rows, "group")
        warn_if_out_of_order(weight, rows, "weight")
        return cls(loaded(group), totals, loaded(weight), keep)

    @property
    def names(self) -> list[Any]:
        weight = self.default_weight if self.weight is None else self.weight
        return [*column_names_in(self.group), *column_names_in(weight), *self.keep]

    def weights(self, known: Table) -> Array | None:
        weight = self.weight
        if weight is None and has_column(self.default_weight, known):
            weight = self.default_weight
            note(f"Each row stands for as many people as {weight!r} says, as in the fit.")
        weights = None if weight is None else read_weights(weight, known)
        if weights is not None and not weights.any():
            raise InputError(f"The weights of {known.title} are all zero, so its rows stand for nobody.")
        return weights

    def groupings(
        self, known: Table, classes: list[Any], label: str | None, reading: Reading | None, weights: Array | None
    ) -> list[Grouping]:
        if self.group is None:
            return []
        from afield.totals.reading import read_groupings

        return read_groupings(group_columns(self.group, known), self.totals, classes, label, reading, weights)


@dataclass(frozen=True, eq=False)
class Scan:
    scores: Array
    known: Table  # the columns that the roles name
    sample: Array  # the positions of some rows, in random order
    features: Matrix  # of those


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Some rows' scores, with what is known of them."""

    logits: Array  # (rows, classes) to be matched to the totals
    plain_logits: Array  # as the rows are predicted without totals
    groupings: tuple[Groups, ...]
    weights: Array | None  # (rows,) how many people each stands for
    scan: Scan


def scan_rows(
    tables: Iterable[Table], score: Callable[[Table], tuple[Array, Matrix]], roles: Roles, sample: int = 0
) -> Scan:
    """`score` gives a table's scores and its features. At most `sample` rows of features are kept."""
    required = [*roles.keep, *(name for name in (roles.group, roles.weight) if isinstance(name, str))]
    rng = np.random.default_rng(0)
    scores: list[Array] = []
    parts = []
    # The sample is the rows with the least random keys.
    keys = np.empty(0)
    positions = np.empty(0, dtype=int)
    features: list[Matrix] = []
    for table in track(tables, "Predicting"):
        table.require(required)
        own, X = score(table)
        start = sum(map(len, scores))
        scores.append(own)
        parts.append(table.cells.select(sorted(set(table.positions(roles.names).tolist()) - {-1})))
        own_keys = rng.random(len(table) if sample else 0)
        drawn = np.argpartition(own_keys, sample)[:sample] if len(own_keys) > sample else np.arange(len(own_keys))
        keys = np.append(keys, own_keys[drawn])
        least = np.argsort(keys)[:sample]
        keys = keys[least]
        positions = np.append(positions, start + drawn)[least]
        features = [stack_rows([*features, X[drawn]])[least]]
    whole = np.concatenate(scores)
    # A matrix of no columns gives the table its length, even if no column was wanted.
    cells = pa.concat_tables(parts, promote_options="permissive")
    known = replace(table, cells=cells, matrix=np.empty((len(whole), 0)), row_numbers=None)
    return Scan(whole, known, positions, features[0])
