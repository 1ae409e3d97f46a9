"""Estimates, problems and reasons on the scorecard's tables.

    python benchmarks/estimates.py SCORECARD [election] [coverage] [alarms] [speed] [--task pisa ...] [--seed 1]

election: vote by race, beside Goodman's regression and the truth.
coverage: errors and intervals in the settings that SCORECARD/estimates.py does not try.
alarms: how often rows like those of the fit have a problem, and how often changed ones do.
speed: processor seconds on a million rows.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import afield

SETTINGS = ("rows", "crossed", "base", "alone", "alone-random")


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def election(tasks, arguments):
    task = tasks["election"]
    told = arguments(task, "natural")
    rows, totals = told["target"], told["totals"]

    def goodman():
        mix = pd.crosstab(rows["first"], rows["racef"], normalize="index")
        roots = np.sqrt(totals.sum(axis=1).to_numpy())
        return pd.Series(np.linalg.lstsq(mix * roots[:, None], totals[1] / roots)[0], mix.columns)

    model, fit_seconds = timed(lambda: afield.fit(**told))
    found, seconds = timed(lambda: afield.estimate(model, rows, "racef", group="first", totals=totals))
    table = found[found["class"] == 1].set_index("racef").drop(columns="class")
    table["Goodman"], goodman_seconds = timed(goodman)
    table["truth"] = pd.Series(task.y[task.seen]).groupby(rows["racef"]).mean()
    print(table.round(3).to_string())
    errors = {name: (table[name] - table["truth"]).abs().mean() for name in ("share", "Goodman")}
    print(f"afield: {100 * errors['share']:.1f} points, {fit_seconds:.2f} s to fit and {seconds:.2f} s to estimate")
    print(f"Goodman: {100 * errors['Goodman']:.1f} points, {goodman_seconds:.3f} s")


def coverage(tasks, arguments):
    found = []
    for task in tasks.values():
        y = task.y[task.seen]
        for setting in SETTINGS:
            told = arguments(task, setting)
            model, rows = afield.fit(**told), told["target"]
            known = {name: told[name] for name in ("group", "totals") if name in told}
            cells = []
            for column in rows.columns[:4]:
                is_measured = rows[column].dtype.kind in "iuf" and rows[column].nunique() > 8
                levels = pd.factorize(pd.qcut(rows[column], 4, duplicates="drop") if is_measured else rows[column])[0]
                own = afield.estimate(model, rows, levels, **known).query("rows >= 200")
                truth = [np.mean(y[levels == at] == c) for at, c in zip(own["subgroup"], own["class"], strict=True)]
                cells.append(own.assign(truth=truth))
            shares = pd.concat(cells)
            accuracy, true = afield.evaluate(model, rows, **known).accuracy, np.mean(model.predict(rows) == y)
            found.append(
                {
                    "setting": setting,
                    "share error": (shares["share"] - shares["truth"]).abs().mean(),
                    "share width": (shares["high"] - shares["low"]).mean(),
                    "share coverage": shares["truth"].between(shares["low"] - 1e-9, shares["high"] + 1e-9).mean(),
                    "accuracy error": abs(accuracy.value - true),
                    "accuracy width": accuracy.high - accuracy.low,
                    "accuracy coverage": accuracy.low <= true <= accuracy.high,
                }
            )
    print((100 * pd.DataFrame(found).groupby("setting", sort=False).mean()).round(1).to_string())


def alarms(tasks, arguments):
    """The rows are those of the target that the fit did not see, in samples of several sizes."""
    rng = np.random.default_rng(0)
    found = []
    for name, task in tasks.items():
        model = afield.fit(**arguments(task, "natural"))
        group = pd.factorize(task.natural_groups.iloc[:, 0], use_na_sentinel=False)[0]
        for size in (200, 200, 1000, 1000, len(task.scored)):
            at = rng.choice(task.scored, size, replace=False)
            rows, y = task.rows(at).assign(first=group[at]), task.y[at]
            commonest = np.bincount(y).argmax()
            cases = {
                "rows": {},
                "labels": {"label": y},
                "totals": y,
                "totals, shuffled labels": rng.permutation(y),
                "totals, a third of the other classes lost": np.where(rng.random(size) < 1 / 3, commonest, y),
            }
            for case, known in cases.items():
                if not isinstance(known, dict):
                    totals = pd.crosstab(rows["first"], known).reindex(columns=task.classes, fill_value=0)
                    known = {"group": "first", "totals": totals}
                problems = afield.evaluate(model, rows, **known).problems
                found.append({"case": case, "rows": size if size <= 1000 else "all", "alarm": bool(problems)})
                if problems and "," not in case:
                    print(f"  {name}, {size} {case}: {problems[0].text}")
    print(pd.DataFrame(found).pivot_table("alarm", "case", "rows", sort=False).round(2).to_string())


def speed(tasks, arguments):
    import lightgbm

    for name, task in tasks.items():
        model = afield.fit(**arguments(task, "natural"))
        at = np.random.default_rng(0).integers(0, len(task.seen), 1_000_000)
        rows = task.rows(task.seen[at]).assign(first=task.group("first")[at])
        known = {"group": "first", "totals": pd.crosstab(rows["first"], task.y[task.seen[at]])}
        by = rows.columns[1]
        _, predict = timed(lambda: model.predict(rows))  # noqa: B023
        _, estimate = timed(lambda: afield.estimate(model, rows, by, **known))  # noqa: B023
        _, evaluate = timed(lambda: afield.evaluate(model, rows, **known))  # noqa: B023
        print(
            f"{name}: predict {predict:.1f} s, estimate {estimate / predict:.1f}x, evaluate {evaluate / predict:.1f}x"
        )

        X = task.X.apply(lambda column: column if column.dtype.kind in "iufb" else column.astype("category"))
        peer = lightgbm.LGBMClassifier(n_estimators=200 // (1 if len(task.classes) == 2 else len(task.classes)))
        peer.set_params(verbosity=-1, n_jobs=1).fit(X.iloc[task.source], task.y[task.source])
        _, ours = timed(lambda: model.explain(task.rows(task.seen[:5000])))  # noqa: B023
        _, theirs = timed(lambda: peer.predict(X.iloc[task.seen[:5000]], pred_contrib=True))  # noqa: B023
        print(f"  explain 5,000 rows {ours:.2f} s; pred_contrib of 200 trees {theirs:.2f} s ({theirs / ours:.0f}x)")


def main():
    benchmarks = {work.__name__: work for work in (election, coverage, alarms, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scorecard", type=Path)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    parser.add_argument("--task", nargs="+", default=[""])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sys.path.insert(0, str(options.scorecard))
    from table_tasks import load_tasks
    from tables import arguments

    warnings.simplefilter("ignore", afield.AfieldWarning)
    for name in options.names:
        starts = ("election",) if name == "election" else tuple(options.task)
        benchmarks[name](load_tasks(starts=starts, seed=options.seed), arguments)


if __name__ == "__main__":
    main()
