"""`afield.estimate`: how many of each class are in each subgroup?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.diagnostics.cautions import find_problems
from afield.diagnostics.deviations import COLUMN_PRIOR
from afield.diagnostics.subgroups import subgroup_shares
from afield.errors import InputError, listing
from afield.evaluation.applied import AppliedModel, apply_model
from afield.io.cells import distinct_values
from afield.io.options import Reading
from afield.io.table import Table, match_columns
from afield.messages import note, warn
from afield.model.rows import Roles
from afield.names import distinct_names, name_text
from afield.numerics.matrices import is_sparse
from afield.predictors.foreign import stored
from afield.problem.roles import column_names_in, given_values, warn_if_out_of_order

RESULTS = ("class", "rows", "share", "low", "high", "least", "most")


def estimate(
    model: Any,
    rows: Any,
    by: Any = None,
    *,
    group: Any = None,
    totals: Any = None,
    weight: Any = None,
    reading: Reading | None = None,
) -> pd.DataFrame:
    """Estimate each subgroup's class shares, without labels.

    Parameters
    ----------
    model : Model, path, classifier or dict
        An afield model or its file; any fitted classifier; or `{class: column}` for columns of probabilities.
    rows : path, frame, array or sparse matrix
        The population.
    by : column, list of columns or array, optional
        Each row's subgroup. A blank is a subgroup too. By default, all rows are one.
    group, totals, reading : optional
        As in `afield.fit`.
    weight : column or array, optional
        How many people each row stands for. By default the fit's column, if the rows have it. A subgroup whose weights
        are all 0 is refused.

    Returns
    -------
    DataFrame
        A row for each subgroup and class. After the `by` columns come `class`; `rows`, the subgroup's size, which with
        weights is their sum; `share`; `low` and `high`, the ends of a 95% interval; and `least` and `most`, the bounds
        that exact totals allow whatever the model. Summed over subgroups, rows x share meets the totals.

    Notes
    -----
    Noisy or suppressed counts bound nothing. With several groupings, the bounds and the interval are the tightest that
    any one gives.

    The interval allows for the luck of the labels, for the luck of the source's rows of each subgroup, and for an
    unknown effect of each subgroup on the log odds. All count only as far as the totals leave room. The effects are
    taken to be larger where the source's domains differ, subgroup by subgroup; where real groups differ in ways that
    the model does not predict, by the totals at hand or else those of the fit; where the model had no source and no
    base; and where it does not use the `by` column, by how well a sample's features predict that column. Rows that no
    total counts also get an unknown overall shift.

    Examples
    --------
    >>> import afield, pandas as pd
    >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
    >>> model = afield.fit(rows, "ill")
    >>> new = pd.DataFrame({"age": [30, 70] * 50, "ward": "north"})
    >>> found = afield.estimate(model, new, by="age", group="ward", totals={"north": {0: 30, 1: 70}})
    >>> found[["age", "class", "rows", "least", "most"]]
       age  class  rows  least  most
    0   30      0    50    0.0   0.6
    1   30      1    50    0.4   1.0
    2   70      0    50    0.0   0.6
    3   70      1    50    0.4   1.0
    """
    warn_if_out_of_order(by, rows, "by")
    is_names = isinstance(by, list | tuple) and all(isinstance(name, str) for name in by) and len(by) < 20
    names = list(dict.fromkeys(by)) if is_names else column_names_in(by)
    if clashes := [name for name in names if name in RESULTS]:
        raise InputError(f"The result has a column {listing(clashes)} of its own. Rename the rows' column.")
    applied = apply_model(model, rows, Roles.of(rows, group, totals, weight, names), reading)
    known = applied.scored.scan.known
    levels = {name: _levels(known, name) for name in names}
    if by is not None and not names and not is_names:
        own = getattr(by, "name", None)
        name = "subgroup" if own is None or own in RESULTS else own
        levels[name] = _in_order(*distinct_names(given_values(by, len(known), "by")))
    subgroup, keys = _subgroups(levels, len(known))
    _refuse_empty(keys, np.bincount(subgroup, applied.population.weights))

    deviations = applied.deviations
    is_known = match_columns(list(levels), [*applied.columns, *map(str, column_names_in(group))]) >= 0
    if unknown := [name for name, known_column in zip(levels, is_known, strict=True) if not known_column]:
        unseen = _unseen_share(applied, unknown, [levels[name][0] for name in unknown])
        deviations = replace(deviations, subgroup=np.sqrt(deviations.subgroup**2 + unseen * COLUMN_PRIOR**2))
    for problem in find_problems(applied.classes, applied.reference, applied.plain_misfits):
        if problem.kind != "stale":  # matching to the totals mends that
            warn(problem.text)
    found = subgroup_shares(applied.population, subgroup, deviations)

    classes = len(applied.classes)
    frame = keys.loc[keys.index.repeat(classes)].reset_index(drop=True)
    frame["class"] = np.tile(applied.classes, len(keys))
    frame["rows"] = np.bincount(subgroup, applied.scored.weights).repeat(classes)
    return frame.assign(**{name: getattr(found, name).ravel() for name in RESULTS[2:]})


def _levels(known: Table, name: Any) -> tuple[Array, list[Any]]:
    codes, values = distinct_values(known.column(name).cells)
    if not any(map(name_text, values)):
        raise InputError(f"The column {name!r} is blank in every row, so it makes no subgroup. Choose another.")
    return _in_order(codes, values)


def _in_order(codes: Array, values: list[Any]) -> tuple[Array, list[Any]]:
    """Renumbered by value, with numbers written as text in the order of numbers, and all blanks last, as None."""
    filled = [at for at, value in enumerate(values) if name_text(value)]
    texts = pd.Series([name_text(values[at]) for at in filled], filled, dtype=object)
    order = pd.DataFrame({"number": pd.to_numeric(texts, errors="coerce"), "text": texts}).sort_values(
        ["number", "text"]
    )
    places = np.full(len(values) + 1, len(filled))
    places[order.index.to_numpy(int)] = np.arange(len(filled))
    return places[codes], [*(values[at] for at in order.index), None]


def _subgroups(levels: dict[Any, tuple[Array, list[Any]]], rows: int) -> tuple[Array, pd.DataFrame]:
    """Each row's subgroup, in the order of the columns' values, and a frame of those values."""
    subgroup = np.zeros(rows, dtype=np.int64)
    for codes, values in levels.values():
        subgroup = pd.factorize(subgroup * len(values) + codes, sort=True)[0]
    member = np.empty(subgroup.max() + 1, dtype=int)
    member[subgroup] = np.arange(rows)
    keys = {name: [values[code] for code in codes[member]] for name, (codes, values) in levels.items()}
    return subgroup, pd.DataFrame(keys, index=range(len(member)))


def _refuse_empty(keys: pd.DataFrame, people: Array) -> None:
    if len(empty := keys[people == 0]):
        names = listing(", ".join(map(name_text, key)) for key in empty.itertuples(index=False))
        raise InputError(f"The subgroup {names} has no rows but those of weight 0, so it has no shares. Remove them.")


def _unseen_share(applied: AppliedModel, names: list[Any], levels: list[Array]) -> float:
    """How much of these columns the model's features leave open, by a tree on a sample: from 0 to 1 for each."""
    scan = applied.scored.scan
    unseen = [_unpredictable(scan.features, codes[scan.sample]) for codes in levels]
    if unused := [name for name, share in zip(names, unseen, strict=True) if share > 0.5]:
        note(
            f"The model is not known to use {listing(unused)}, so these subgroups differ only as far as their "
            "scores and groups do, and the intervals are wider. If the source has the column, fit with it."
        )
    return sum(unseen)


def _unpredictable(X: Matrix, codes: Array) -> float:
    """A tree's held-out errors, against those of guessing by the shares."""
    from sklearn.tree import DecisionTreeRegressor

    half = len(codes) // 2
    if not half:
        return 1.0
    X = stored(X.clip(-1e30, 1e30) if not is_sparse(X) else X, is_sparse(X))
    # A regression on the codes finds pure leaves as well, and its size does not grow with the subgroups.
    guesses = DecisionTreeRegressor(random_state=0).fit(X[:half], codes[:half]).predict(X[half:])
    by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    return float(min(1, np.mean(np.rint(guesses) != codes[half:]) / (by_chance + 1e-12)))
