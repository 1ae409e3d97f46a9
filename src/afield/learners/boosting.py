"""Boosted trees from LightGBM, copied into afield's own arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.numerics.matrices import softmax
from afield.predictors.columns import Columns
from afield.predictors.leaf_masks import MOST_LEAVES
from afield.predictors.trees import Trees

# Fits run side by side on a thread each. That also makes the trees the same on any number of cores.
SETTINGS = {
    "num_threads": 1,
    "force_col_wise": True,
    "verbosity": -1,
    "max_bin": 63,
    "max_cat_to_onehot": 16,
    "num_leaves": MOST_LEAVES - 1,
    "feature_pre_filter": False,
}
PATIENCE = 10
LEAF_ROWS = 20
LEAF_PEOPLE = 10

# From (n, k) logits to a loss's first and second derivatives in each.
Derivatives: TypeAlias = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class TreeRows:
    """Rows for trees to learn from, or to stop on."""

    values: Array  # as `Columns.values` gives them
    labels: Array  # (n,) classes' positions, or (n, k) probabilities
    weights: Array
    start: Array  # (n, k) the logits that the trees add to

    def __getitem__(self, rows: Array) -> "TreeRows":
        return TreeRows(self.values[rows], self.labels[rows], self.weights[rows], self.start[rows])


def boost(
    columns: Columns,
    rows: TreeRows,
    settings: dict[str, Any],
    held_out: TreeRows | None = None,
    derivatives: Derivatives | None = None,
) -> Trees:
    """Trees that lower the log loss of `rows`, or the loss with these `derivatives`.

    With `held_out`, they stop when its loss no longer falls. `settings` has the most `rounds`, and any of LightGBM's
    parameters.
    """
    lightgbm = _lightgbm()
    classes = rows.start.shape[1]
    objective = _objective(rows, derivatives)
    rows = _with_top_row(rows, columns)
    settings = SETTINGS | objective | settings
    rounds = settings.pop("rounds")
    train = _dataset(columns, rows, settings)
    stopping: dict[str, Any] = {}
    if held_out is not None:
        stopping["valid_sets"] = [_dataset(columns, held_out, settings).set_reference(train)]
        stopping["callbacks"] = [lightgbm.early_stopping(PATIENCE, verbose=False)]
    booster = lightgbm.train(settings, train, rounds, keep_training_booster=True, **stopping)
    directions = np.array([[-0.5, 0.5]]) if classes == 2 else np.eye(classes)
    return from_lightgbm(booster, columns, directions)


def leaf_rows(people: Array) -> int:
    """The fewest rows in a leaf, given whose each row is, so that a leaf describes several people."""
    return max(LEAF_ROWS, LEAF_PEOPLE * len(people) // len(np.unique(people)))


def from_lightgbm(booster: Any, columns: Columns, directions: Array) -> Trees:
    """The booster's trees, up to its best round. `directions` has a row for each tree of a round."""
    copy = _Copy(len(columns.numbers))
    for tree in booster.dump_model()["tree_info"]:
        copy.add_tree(tree["tree_structure"])
    count = len(copy.leaves)
    leaves = np.zeros((count, MOST_LEAVES, 2))
    for tree, own in enumerate(copy.leaves):
        leaves[tree, : len(own)] = own
    trees, features, thresholds, blank_goes_left, left_leaves = np.array(copy.splits, dtype=np.float64).reshape(-1, 5).T
    return Trees(
        columns,
        tree=trees.astype(np.int32),
        column=features.astype(np.int32),
        threshold=thresholds,
        blank_goes_left=blank_goes_left.astype(bool),
        left_leaves=left_leaves.astype(np.uint32),
        left_levels=np.array(copy.left_levels, dtype=np.int32).reshape(-1, 2),
        values=leaves[..., 0].astype(np.float32),
        sizes=leaves[..., 1].astype(np.int32),
        directions=np.tile(directions, (count // len(directions), 1)),
    )


@dataclass
class _Copy:
    """The splits and leaves of LightGBM's nested trees, as lists."""

    numbers: int
    splits: list[tuple[Any, ...]] = field(default_factory=list)
    left_levels: list[tuple[int, int]] = field(default_factory=list)
    leaves: list[list[tuple[float, int]]] = field(default_factory=list)

    def add_tree(self, root: dict[str, Any]) -> None:
        self.leaves.append([])
        self._add(root)

    def _add(self, node: dict[str, Any]) -> None:
        leaves = self.leaves[-1]
        if "leaf_value" in node:
            leaves.append((node["leaf_value"], node.get("leaf_count", 0)))
            return
        first = len(leaves)
        self._add(node["left_child"])
        left_leaves = 2 ** len(leaves) - 2**first
        column = node["split_feature"]
        threshold = node["threshold"]
        if column >= self.numbers:
            self.left_levels += [(len(self.splits), int(level)) for level in str(threshold).split("||")]
            threshold = np.nan
            blank_goes_left = False
        elif node["missing_type"] == "NaN":
            blank_goes_left = node["default_left"]
        else:  # where it saw no blank, LightGBM reads one as 0
            blank_goes_left = threshold >= 0
        self.splits.append((len(self.leaves) - 1, column, threshold, blank_goes_left, left_leaves))
        self._add(node["right_child"])


def _with_top_row(rows: TreeRows, columns: Columns) -> TreeRows:
    """One more row, of no weight, above every number: LightGBM's random thresholds never split off the highest bin."""
    rows = rows[np.append(np.arange(len(rows.values)), 0)]
    rows.values[-1, : len(columns.numbers)] = np.finfo(np.float32).max
    rows.weights[-1] = 0
    return rows


def _objective(rows: TreeRows, derivatives: Derivatives | None) -> dict[str, Any]:
    classes = rows.start.shape[1]
    if derivatives is None and classes == 2:
        return {"objective": "binary" if rows.labels.ndim == 1 else "cross_entropy"}
    if derivatives is None and rows.labels.ndim == 1:
        return {"objective": "multiclass", "num_class": classes}
    own = derivatives or partial(_soft_label_derivatives, rows)

    def objective(scores: Array, _: Any) -> tuple[Array, ...]:
        logits = np.outer(scores[:-1], [-0.5, 0.5]) if classes == 2 else scores[:-1]
        padded = (np.pad(values, ((0, 1), (0, 0))) for values in own(logits))  # for the top row
        return tuple(values[:, 1] if classes == 2 else values for values in padded)

    return {"objective": objective, "num_class": 1 if classes == 2 else classes}


def _soft_label_derivatives(rows: TreeRows, logits: Array) -> tuple[Array, Array]:
    """LightGBM has no loss for soft labels of several classes. The curvature is scaled as in its own."""
    proba = softmax(logits)
    weights = rows.weights[:, None]
    classes = logits.shape[1]
    return weights * (proba - rows.labels), weights * proba * (1 - proba) * classes / (classes - 1)


def _dataset(columns: Columns, rows: TreeRows, settings: dict[str, Any]) -> Any:
    return _lightgbm().Dataset(
        rows.values,
        rows.labels if rows.labels.ndim == 1 else rows.labels[:, -1],
        weight=rows.weights,
        init_score=rows.start[:, 1] - rows.start[:, 0] if rows.start.shape[1] == 2 else rows.start,
        categorical_feature=list(range(len(columns.numbers), len(columns))),
        params={name: value for name, value in settings.items() if name != "objective"},
    )


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            f"LightGBM, which fits afield's trees, could not be loaded ({error}). It needs the system's OpenMP: "
            "run 'apt-get install libgomp1' on Debian or Ubuntu, or 'brew install libomp' on macOS."
        ) from error
    return lightgbm
