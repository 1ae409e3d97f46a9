"""Accuracy against epsilon, grouping and group size, on the scorecard's tasks.

    python benchmarks/privacy.py SCORECARD [--task news gas] [--epsilon 1 exact] [--size 20 40] [--by similarity]

Each half of a target is scored by a model that saw only the other half's rows and totals. The noise is simulated
from a seed, with the distribution that `afield release` uses. "Gain kept" is the mean gain over source only, as a
share of the mean gain that exact totals for random groups of 10 give.
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd

import afield
from afield.privacy.grouping import GROUPINGS
from afield.privacy.noise import simulate_release


def size_option(text: str) -> int | None:
    return None if text == "default" else int(text)


def release(task, seen, by: str, size: int | None, epsilon: str, seed: int) -> dict:
    """What the holder of these rows' labels hands over, as arguments of `afield.fit`."""
    classes, labels = np.unique(task.y, return_inverse=True)
    planned = {} if epsilon == "exact" else {"epsilon": float(epsilon)}
    group = afield.form_groups(task.rows(seen), label=None, size=size, by=by, random_state=seed, **planned)
    names, index = np.unique(group, return_inverse=True)
    counts, noise = np.zeros((len(names), len(classes))), 0.0
    np.add.at(counts, (index, labels[seen]), 1)
    if planned:
        counts, noise = simulate_release(counts, float(epsilon), np.random.default_rng([seed, seen[0]]))
    return {"target": task.rows(seen), "group": group, "totals": afield.Totals(names, classes, counts, noise)}


def accuracy(task, options: argparse.Namespace, plan: tuple[str, int | None, str] | None) -> float:
    """Percent right with this (grouping, size, epsilon), or from the sources alone."""
    source, right = task.source, []
    for seed in range(options.seeds):
        for seen, scored in list(task.halves(seed))[: options.halves]:
            told = {"method": options.method, **release(task, seen, *plan, seed)} if plan else {"method": "source"}
            model = afield.fit(task.rows(source), label=task.y[source], domain=task.domain[source], **told)
            right.extend(np.asarray(model.predict(task.rows(scored))) == task.y[scored])
    return 100 * float(np.mean(right))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorecard", help="the folder that holds tasks.py")
    parser.add_argument("--task", nargs="+", default=[""], help="run tasks whose name starts with one of these")
    parser.add_argument("--epsilon", nargs="+", default=["0.5", "1", "2", "4", "exact"])
    parser.add_argument("--size", nargs="+", type=size_option, default=[None, 10, 20, 50], help="numbers or 'default'")
    parser.add_argument("--by", nargs="+", choices=list(GROUPINGS), default=list(GROUPINGS))
    parser.add_argument("--method", default="auto")
    parser.add_argument("--least-rows", type=int, default=500, help="skip tasks with fewer grouped rows")
    parser.add_argument("--halves", type=int, choices=[1, 2], default=2)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    sys.path.insert(0, options.scorecard)
    from tasks import TASKS

    warnings.simplefilter("ignore", afield.AfieldWarning)
    plans = [(by, size, epsilon) for by in options.by for size in options.size for epsilon in options.epsilon]
    scores = {}
    for name in (name for name in TASKS if name.startswith(tuple(options.task))):
        task = TASKS[name]()
        if task.is_target.sum() // 2 >= options.least_rows:
            scores[name] = [accuracy(task, options, plan) for plan in (None, ("random", 10, "exact"), *plans)]
            print(name, *(f"{score:.1f}" for score in scores[name]), file=sys.stderr, flush=True)
    if not scores:
        parser.error("no task is left: change --task or --least-rows")

    labels = pd.MultiIndex.from_tuples(
        [(by, str(size or "default"), epsilon) for by, size, epsilon in plans], names=["grouping", "size", "epsilon"]
    )
    table = pd.DataFrame(scores)
    source_only, exact = table.iloc[:2].mean(axis=1)
    table = table.iloc[2:].set_axis(labels)
    means = table.mean(axis=1).unstack(sort=False)
    print(f"{table.round(1).to_string()}\n\nMean accuracy on {len(scores)} tasks\n{means.round(1).to_string()}")
    print(f"\nSource only: {source_only:.1f}. Exact totals for random groups of 10: {exact:.1f}.")
    print(f"\nGain kept (%)\n{(100 * (means - source_only) / (exact - source_only)).round().to_string()}")


if __name__ == "__main__":
    main()
