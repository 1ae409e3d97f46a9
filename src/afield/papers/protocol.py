"""The MultiSTLP paper's protocol: five folds twice, with totals for 5% of the target."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import RepeatedKFold

from afield.arrays import Array
from afield.evaluation.comparison.folds import Fold
from afield.evaluation.comparison.plan import Setting, Trial, usable
from afield.evaluation.comparison.trials import Experiment, Outcome
from afield.papers.data import Task, load_task

TARGET_FOLDS = 5
REPEATS = 2
GROUPED_SHARE = 0.05
GROUP_SIZE = 10  # the paper gives none
FEWEST_GROUPS = 3


def run_task(
    folder: Path, task: Task, on_all: Mapping[str, Any], on_one: Mapping[str, Any], folds: int, quick: bool
) -> list[Outcome]:
    """The first `folds` folds. The estimators in `on_all` get every source, and those in `on_one` each in turn."""
    rows, source, target = load_task(folder, task, quick)
    bench = Experiment({**on_all, **on_one}, np.unique(rows.labels))
    runs = []
    for number, (seen, scored) in enumerate(islice(_splits(target), folds)):
        group = np.zeros(len(rows.labels), dtype=int)
        group[seen] = np.arange(len(seen)) % (len(seen) // GROUP_SIZE or 1)
        one = np.flatnonzero(rows.domains == task.sources[number % len(task.sources)])
        for positions, estimators in ((source, on_all), (one, on_one)):
            trials = [Trial(name, Setting(usable(estimator)[-1])) for name, estimator in estimators.items()]
            runs.append(Fold.of(task.name, rows, positions, seen, scored, trials, group=group))
    return bench.run(runs, task.name)


def _splits(target: Array) -> Iterator[tuple[Array, Array]]:
    """The grouped rows, in random order, and the fifth of the target that scores the fit."""
    rng = np.random.default_rng(0)
    grouped = max(round(GROUPED_SHARE * len(target)), FEWEST_GROUPS * GROUP_SIZE)
    for others, scored in RepeatedKFold(n_splits=TARGET_FOLDS, n_repeats=REPEATS, random_state=0).split(target):
        yield rng.permutation(target[others])[:grouped], target[scored]
