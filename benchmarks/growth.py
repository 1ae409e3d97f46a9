"""How the time and memory of `auto` grow at ten times the rows, groups, groupings or classes.

python benchmarks/growth.py SCORECARD [rows] [groups] [groupings] [classes] [--task hotel]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from real import load_task, resampled, totals_of
from timing import peak_megabytes

import afield

SMALL = {"rows": 20_000, "groups": 200, "groupings": 1, "classes": 2}


def posed(task, rows, groups, groupings, classes):
    """The arguments of a fit, and the target's labels. Classes past the task's own are bands of its widest number."""
    widest = task.X[task.X.select_dtypes("number").nunique().idxmax()].fillna(0)
    bands = pd.qcut(widest.rank(method="first"), max(1, classes // len(task.classes)), labels=False).to_numpy()
    labels = np.unique(task.y + len(task.classes) * bands, return_inverse=True)[1]
    source, in_source = resampled(task, task.source, rows // 10, jitter=True)
    target, in_target = resampled(task, task.seen, rows, jitter=True)
    rng = np.random.default_rng(0)
    group = {f"grouping {number}": rng.permutation(rows) % groups for number in range(groupings)}
    totals = [totals_of(values, labels[in_target], name) for name, values in group.items()]
    known = {"target": target.assign(**group), "group": list(group), "totals": totals}
    return {"source": source, "label": labels[in_source], **known}, labels[in_target]


def measure(arguments, labels):
    """Seconds, CPU seconds, megabytes and accuracy, for a fit and the target's probabilities."""

    def fit():
        model = afield.fit(**arguments)
        return model.classes_[model.target_proba_.argmax(axis=1)]

    started = np.array([time.perf_counter(), time.process_time()])
    predicted = fit()
    seconds = [time.perf_counter(), time.process_time()] - started
    return np.array([*seconds, peak_megabytes(fit), 100 * np.mean(predicted == labels)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorecard")
    parser.add_argument("grown", nargs="*", default=list(SMALL))
    parser.add_argument("--task", default="hotel")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    task = load_task(options.scorecard, options.task)[1]
    afield.fit(**posed(task, **SMALL)[0])
    form = "{:.1f} s, {:.1f} s of CPU, {:.0f} MB, {:.1f}%"
    small = measure(*posed(task, **SMALL))
    print(f"{SMALL}: {form.format(*small)}", flush=True)
    for name in options.grown:
        large = measure(*posed(task, **SMALL | {name: 10 * SMALL[name]}))
        ratios = "{:.1f}x the time, {:.1f}x the CPU, {:.1f}x the memory".format(*large / small)
        print(f"Ten times the {name}: {form.format(*large)} | {ratios}", flush=True)


if __name__ == "__main__":
    main()
