"""One transfer problem, checked."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.predictors.base import Predictor
from afield.predictors.columns import Columns
from afield.predictors.linear import Linear
from afield.problem.rows import Rows, as_rows
from afield.totals.groups import Groups


@dataclass(frozen=True, eq=False)
class GivenBase:
    """A model that the user already has. Both predictors give logits from the problem's features."""

    name: str  # as a summary calls it, such as "the scores in 'risk'"
    predictor: Predictor
    grouped_predictor: Predictor | None = None  # for rows whose totals are known, if it has another
    # This many features, the last, are its log probabilities, and are 0 in source rows. An afield model has none.
    score_features: int = 0


def scores_as_base(name: str, features: int, classes: int) -> GivenBase:
    """The base whose logits are the last of these features."""
    weights = np.eye(features, classes, classes - features)
    return GivenBase(name, Linear(weights, np.zeros(classes)), score_features=classes)


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a learner may see. Of the target's labels, it has only those that the user handed over.

    With a base or with totals, the source may have no rows.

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
    other_groups: tuple[Groups, ...] = ()  # more groupings of the target's rows
    target_weights: Array | None = None  # (target rows,) how many people each stands for; the groups have the same
    target_labels: Array | None = None  # (target rows,) positions in `classes`, or -1. The groups count these too
    base: GivenBase | None = None
    histogram: bool = False  # the rows are dense counts, pixels or activations, whose columns share one unit

    @property
    def groupings(self) -> tuple[Groups, ...]:
        return () if self.groups is None else (self.groups, *self.other_groups)

    @property
    def own_features(self) -> int:
        """How many features come before a base's scores."""
        return self.source.shape[1] - (0 if self.base is None else self.base.score_features)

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
        """Equal, where there is no source."""
        if not len(self.labels):
            return np.full(len(self.classes), 1 / len(self.classes))
        return np.bincount(self.labels, self.weights, len(self.classes)) / self.weights.sum()
