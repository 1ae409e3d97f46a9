"""Real mixed tables at any size, for the benchmarks of speed."""

import sys
from importlib import import_module

import numpy as np
import pandas as pd


def load_task(scorecard, name):
    """The scorecard's module, and one of its tasks. `scorecard` is the folder that holds its tables.py."""
    sys.path.insert(0, scorecard)
    module = import_module("tables")
    return module, next(iter(module.load_tasks(starts=(name,)).values()))


def resampled(task, index, rows, jitter=False):
    """So many rows drawn from these, and their positions. `jitter` moves the numbers a little, so that few repeat."""
    rng = np.random.default_rng(0)
    drawn = rng.choice(index, rows)
    frame = task.rows(drawn)
    for name, column in frame.select_dtypes("number").items():
        if jitter and column.nunique() > 20:
            frame[name] = (column + 0.05 * column.std() * rng.normal(size=rows)).round(2)
    return frame, drawn


def with_categories(frame):
    """As LightGBM needs a frame."""
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))


def totals_of(group, labels, name):
    classes = labels.max() + 1
    counts = np.bincount(group * classes + labels, minlength=(group.max() + 1) * classes)
    return pd.DataFrame(counts.reshape(-1, classes)).rename_axis(name)
