"""`auto` in each of the scorecard's five settings, and with no source, as one Markdown table.

    python benchmarks/scorecard.py SCORECARD [--fresh] [--seed 1]

SCORECARD is the folder that holds run.py and tasks.py. `--fresh` takes other targets from the same data sets, which
played no part in choosing the defaults. They have no recorded references, so `method="source"` is the opponent.
"""

import argparse
import json
import sys
import warnings
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

import afield

COLUMNS = ("source only", "nothing", "rows", "coarse", "clusters", "groups", "labelled")


def fresh_tasks(tasks):
    talk = ["talk.politics.mideast", "talk.religion.misc", "talk.politics.misc", "talk.politics.guns"]
    return {
        "news-comp-talk": partial(tasks.newsgroups, list(zip(tasks.COMP, talk, strict=True))),
        "news-rec-talk-skewed": partial(tasks.newsgroups, list(zip(talk, tasks.REC, strict=True)), 0.3),
        "reviews-dvd": partial(tasks.word_counts, "amazon_reviews", "dvd"),
        "reviews-electronics": partial(tasks.word_counts, "amazon_reviews", "electronics"),
        "spam-inbox-2": partial(tasks.word_counts, "spam_ecml2006_a", "u02"),
        "office-caltech-to-w": partial(tasks.features, tasks.OFFICE, ["webcam"], ["caltech"]),
        "surf-to-dslr": partial(tasks.features, "office_caltech_surf", ["dslr"]),
        "ixmas-to-0": partial(tasks.features, "ixmas_dt_bow", ["cam0"]),
        "ixmas-to-2": partial(tasks.features, "ixmas_dt_bow", ["cam2"]),
        "gas-3": partial(tasks.gas, 3),
        "gas-4": partial(tasks.gas, 4),
        "gas-5": partial(tasks.gas, 5),
    }


def without_source(task, seed):
    """The accuracy from totals for random groups of 10 alone."""
    right = []
    for seen, scored in task.halves(seed):
        group, totals = task.groups(seen, "groups")
        model = afield.fit(target=task.rows(seen), group=group, totals=totals)
        right.extend(model.predict(task.rows(scored)) == task.y[scored])
    return 100 * np.mean(right)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorecard")
    parser.add_argument("--fresh", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sys.path.insert(0, options.scorecard)
    run, tasks = import_module("run"), import_module("tasks")
    warnings.simplefilter("ignore", afield.AfieldWarning)

    references, rows, seconds = json.loads(run.REFERENCES.read_text()), {}, []
    for name, load in (fresh_tasks(tasks) if options.fresh else tasks.TASKS).items():
        task = load()
        scores = {setting: run.score(task, setting, "auto", options.seed) for setting in tasks.SETTINGS}
        seconds += [score["seconds"] for score in scores.values()]
        known = references.get(name) or {"source only": run.score(task, "nothing", "source", 0)["afield"]}
        rows[name] = {key: scores[key]["afield"] if key in scores else known.get(key) for key in COLUMNS}
        rows[name]["groups, no source"] = without_source(task, options.seed)
    table = pd.DataFrame(rows).T.dropna(axis=1).astype(float)
    table.loc["**mean**"] = table.mean()
    print(f"| Task | {' | '.join(table.columns)} |\n|{'---|' * (table.shape[1] + 1)}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in row)} |")
    print(f"\nSeconds a fit: median {np.median(seconds):.1f}, slowest {max(seconds):.1f}")


if __name__ == "__main__":
    main()
