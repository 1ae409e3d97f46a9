"""Warnings about columns that give the label away, or whose units seem to differ in the target."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.errors import listing
from afield.messages import warn
from afield.numerics.matrices import dense
from afield.problem.problem import Problem
from afield.tables.columns.measured import NumberColumn, restore
from afield.tables.encoding import TableEncoding

SAMPLE_ROWS = 2000
SAMPLE_ENTRIES = 2**19
FEWEST_ROWS = 30
LEAK_ERROR = 0.02  # as a share of the error of guessing
UNIT_RATIO = 1.7  # just under that of Fahrenheit to Celsius


def warn_of_columns(encoding: TableEncoding, problem: Problem) -> None:
    widths = [len(form.parts) for form in encoding.measured] + [len(form.levels) for form in encoding.categories]
    starts = np.cumsum([0, *widths])
    if not widths:
        return
    rows = _sampled_rows(problem.source, starts[-1])
    source, labels = dense(problem.source[rows][:, : starts[-1]]), problem.labels[rows]
    names = encoding.columns[: len(widths)]
    if len(rows) >= FEWEST_ROWS:
        is_measured = np.arange(len(widths)) < len(encoding.measured)
        blocks = zip(names, np.split(source, starts[1:-1], axis=1), is_measured, strict=True)
        if leaks := [name for name, block, measured in blocks if _gives_away(block, measured, labels)]:
            warn(
                f"The column {listing(leaks)} gives the label away: alone, it sorts nearly every source row into its "
                "class. If it would not be known when predicting, leave it out with --ignore."
            )
    if problem.target is not None and problem.target.shape[0] >= FEWEST_ROWS / 3:
        target = dense(problem.target[_sampled_rows(problem.target, starts[-1])][:, : starts[-1]])
        source, target = source / encoding.column_weight, target / encoding.column_weight
        moved = [
            form.name
            for form, start, end in zip(encoding.measured, starts, starts[1:], strict=False)
            if isinstance(form, NumberColumn) and _changes_units(form, source[:, start:end], target[:, start:end])
        ]
        if moved:
            warn(
                f"The target's values of {listing(moved)} are of another size than the source's. Check that the units "
                "are the same, and that no code such as 0 or 999 stands for unknown."
            )


def _sampled_rows(X: Matrix, width: int) -> Array:
    """In random order, so that ties in a sorted file do not look like a pattern."""
    count = min(X.shape[0], SAMPLE_ROWS, max(200, SAMPLE_ENTRIES // width))
    return np.random.default_rng(0).choice(X.shape[0], count, replace=False)


def _gives_away(block: Array, is_measured: bool, labels: Array) -> bool:
    """Whether rows in order of this column hardly ever change class, beyond once for each class or category."""
    shares = np.bincount(labels) / len(labels)
    by_chance = len(labels) * (1 - shares @ shares)
    keys = block[:, 0] if is_measured else block @ np.arange(1, block.shape[1] + 1)
    order = np.argsort(keys, kind="stable")
    changes = labels[order][1:] != labels[order][:-1]
    needed = np.count_nonzero(shares) - 1 if is_measured else len(np.unique(keys)) - 1
    return bool(by_chance >= max(10, 4 * needed) and changes.sum() - needed <= LEAK_ERROR * by_chance)


def _changes_units(form: NumberColumn, source: Array, target: Array) -> bool:
    """Whether the middle half of each side lies outside most of the other, and their sizes differ by a factor."""
    if form.parts[0].name:
        return False
    known = [block[block[:, -1] == 0, 0] if len(form.parts) > 1 else block[:, 0] for block in (source, target)]
    if min(map(len, known)) < FEWEST_ROWS / 3:
        return False
    sides = [np.sort(values)[(np.array([0.03, 0.25, 0.5, 0.75, 0.97]) * len(values)).astype(int)] for values in known]
    ours, theirs = (restore(side.astype(np.float64), form.parts[0]) for side in sides)
    if ours[1] == ours[3] or ours[0] < 0 < ours[4]:
        return False  # flags, codes and signed scores have no telling size
    low, high = sorted((np.sort(np.abs(ours)), np.sort(np.abs(theirs))), key=lambda side: side[2])
    return bool(low[3] < high[0] and low[4] < high[1] and high[2] > UNIT_RATIO * low[2])
