"""Columns and words that give the label away, and so are probably not known when predicting."""

from collections.abc import Iterator

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.records import ColumnFinding
from afield.encoding.encoding import TableEncoding
from afield.numerics.matrices import dense
from afield.problem.problem import Problem

LEAKAGE_ROWS = 2000
LEAKAGE_ENTRIES = 2**19
FEWEST_LEAKAGE_ROWS = 30
# Of the errors of guessing. A column that is right 97% of the time makes about 0.12 of them, and one of 93%, 0.26.
ERROR_SHARE = 0.2
REMEDY = "If it would not be known when predicting,"


def find_leakage(encoding: TableEncoding, problem: Problem) -> list[ColumnFinding]:
    widths = [len(column.parts) for column in encoding.measured] + [
        len(column.levels) for column in encoding.categories
    ]
    starts = np.cumsum([0, *widths])
    rows = _balanced_sample(problem.labels, min(LEAKAGE_ROWS, max(200, LEAKAGE_ENTRIES // max(1, starts[-1]))))
    if len(rows) < FEWEST_LEAKAGE_ROWS:
        return []
    sample = problem.source_rows.take(rows)
    labels = np.unique(problem.labels[rows], return_inverse=True)[1]
    features = dense(sample[:, : starts[-1]])
    findings = []
    for place, name in enumerate(encoding.columns[: len(widths)]):
        block = features[:, starts[place] : starts[place + 1]]
        if _sorts_classes(block, place < len(encoding.measured), labels):
            text = (
                f"The column {name!r} gives the label away: alone, it sorts nearly every source row into its class. "
                f"{REMEDY} leave it out with --ignore."
            )
            findings.append(ColumnFinding(name, "gives label away", text))
    return [*findings, *_telling_words(encoding, sample[:, starts[-1] :], labels)]


def _balanced_sample(labels: Array, most: int) -> Array:
    """As many rows of each class, so that a rare one counts. In random order, so that ties show no pattern."""
    rng = np.random.default_rng(0)
    sizes = np.bincount(labels)
    middle = np.sort(sizes[sizes > 0])[(np.count_nonzero(sizes) - 1) // 2]
    each = min(int(middle), max(2, most // int(np.count_nonzero(sizes))))
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    return rng.permutation(np.concatenate([rng.choice(own, min(each, len(own)), replace=False) for own in members]))


def _sorts_classes(block: Array, is_measured: bool, labels: Array) -> bool:
    """Whether a row's neighbour in this column nearly always has its class."""
    keys = block[:, 0] if is_measured else block @ np.arange(1, block.shape[1] + 1)
    order = np.argsort(keys, kind="stable")
    changes = labels[order][1:] != labels[order][:-1]
    if not is_measured:  # categories have no order, so only a row of the same one is a neighbour
        changes = changes[np.diff(keys[order]) == 0]
    shares = np.bincount(labels) / len(labels)
    by_chance = len(changes) * (1 - shares @ shares)
    return bool(by_chance >= FEWEST_LEAKAGE_ROWS / 3 and changes.sum() <= ERROR_SHARE * by_chance)


def _telling_words(encoding: TableEncoding, features: Matrix, labels: Array) -> Iterator[ColumnFinding]:
    """For each text, the word whose presence best tells one class from the rest, if it nearly always does."""
    start = 0
    for column in encoding.texts:
        words = column.words.split()
        present = features[:, start : start + len(words)] != 0
        start += len(column.weights)
        sizes = np.bincount(labels)
        members = labels[:, None] == np.flatnonzero(
            (sizes >= FEWEST_LEAKAGE_ROWS / 2) & (len(labels) - sizes >= FEWEST_LEAKAGE_ROWS / 2)
        )
        overall = np.asarray(present.sum(axis=0)).ravel()
        common = np.flatnonzero(overall >= FEWEST_LEAKAGE_ROWS / 3)
        inside = present[:, common].T @ members.astype(np.float64)
        gap = np.abs(inside / members.sum(axis=0) - (overall[common, None] - inside) / (~members).sum(axis=0))
        if gap.size and 1 - gap.max() ** 2 <= ERROR_SHARE:  # the same share of errors as for a column
            text = (
                f"The word {words[common[gap.max(axis=1).argmax()]]!r} in {column.name!r} gives the label away: alone, "
                f"it tells one class from the rest in nearly every source row. {REMEDY} take it out of the text."
            )
            yield ColumnFinding(column.name, "gives label away", text)
