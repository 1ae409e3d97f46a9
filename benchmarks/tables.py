"""`auto` on real tables with natural groups: its skill beside the recorded peers', and its time beside boosted trees'.

    python benchmarks/tables.py SCORECARD [--setting nothing natural] [--task pisa] [--seed 1] [--speed | --million]

SCORECARD is the folder that holds tables.py and table_tasks.py. The peers were measured at seed 0. `--speed` also
times CatBoost, if it is installed. `--million` resamples each target to a million rows.
"""

import argparse
import json
import sys
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
from real import with_categories
from scipy import sparse
from scipy.special import softmax
from timing import best_time

import afield


def early_stopped_lightgbm(task, rate, patience, threads):
    """Stopped on a fifth of the source."""
    X = with_categories(task.rows(task.source))
    y = task.y[task.source]
    cut = len(y) // 5
    model = lightgbm.LGBMClassifier(n_estimators=1000, learning_rate=rate, n_jobs=threads, verbose=-1)
    stopping = lightgbm.early_stopping(patience, verbose=False)
    return model.fit(X[cut:], y[cut:], eval_set=[(X[:cut], y[:cut])], callbacks=[stopping])


def proportion_lightgbm(task, target, group, totals):
    """The source's trees, and 150 more on the cross-entropy of each group's mean probabilities with its shares."""
    source = early_stopped_lightgbm(task, 0.1, 20, 2)
    classes = totals.shape[1]
    members = sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))
    counts = totals.reindex(range(members.shape[0]), fill_value=0).to_numpy()

    def as_proba(scores):
        return softmax(np.outer(scores, [0, 1]) if classes == 2 else scores, axis=1)

    def objective(scores, _):
        proba = as_proba(scores)
        pulls = proba * (counts / (members @ proba + 1e-9))[group]
        derivatives = proba * pulls.sum(axis=1, keepdims=True) - pulls, proba * (1 - proba)
        return tuple(values[:, 1] if classes == 2 else values for values in derivatives)

    rows = lightgbm.Dataset(target, np.zeros(len(group)), init_score=source.predict(target, raw_score=True))
    settings = {"objective": objective, "num_class": 1 if classes == 2 else classes, "verbose": -1}
    added = lightgbm.train(settings, rows, 150)
    return SimpleNamespace(predict_proba=lambda X: as_proba(source.predict(X, raw_score=True) + added.predict(X)))


def default_catboost(task):
    X = task.rows(task.source)
    categories = list(X.select_dtypes(exclude=["number", "bool"]))
    model = import_module("catboost").CatBoostClassifier(verbose=0, allow_writing_files=False)
    return model.fit(X.assign(**{name: X[name].map(str) for name in categories}), task.y[task.source], categories)


def print_speed(scorecard, tasks, settings):
    peers = {"LightGBM, rate 0.1": (0.1, 20), "LightGBM, rate 0.05": (0.05, 30)}
    times = {}
    for name, task in tasks.items():
        times[name] = {
            peer: min(best_time(partial(early_stopped_lightgbm, task, *own, threads), 1)[0] for threads in (1, 2))
            for peer, own in peers.items()
        }
        if find_spec("catboost"):
            times[name]["CatBoost"] = best_time(partial(default_catboost, task), 1)[0]
        for setting in settings:
            times[name][setting] = best_time(partial(afield.fit, **scorecard.arguments(task, setting)), 1)[0]
    seconds = pd.DataFrame(times).T
    medians = {"median seconds": seconds.median()}
    for peer in seconds.columns.difference(settings):
        medians[f"median ratio to {peer}"] = seconds[settings].div(seconds[peer], axis=0).median()
    print(markdown(pd.DataFrame(medians).T[seconds.columns], 2))


def print_million(scorecard, tasks, settings):
    """With totals, against 150 trees that are given the million rows' labels, or the same totals."""
    for name, task in tasks.items():
        picked = np.random.default_rng(0).integers(len(task.seen), size=10**6)
        rows = with_categories(task.rows(np.concatenate([task.seen[picked], task.scored])))
        target, scored = rows[: 10**6], rows[10**6 :]
        y = task.y[task.seen[picked]]
        trees = lightgbm.LGBMClassifier(n_estimators=150, verbose=-1)
        fits = {"LightGBM with labels": partial(trees.fit, target, y)}
        for setting, group in {"natural": task.group("first")[picked], "random": np.arange(10**6) // 30}.items():
            known = {"target": target, "group": group, "totals": pd.crosstab(group, y)}
            fits[f"afield, {setting} groups"] = partial(afield.fit, **scorecard.arguments(task, "nothing"), **known)
            fits[f"LightGBM, {setting} groups"] = partial(proportion_lightgbm, task, **known)
        for side, fit in fits.items():
            seconds, model = best_time(fit, 1)
            skill = task.scores(model.predict_proba(scored), task.scored)["skill"]
            print(f"{name}: {side}: {seconds:.1f} s, skill {skill:.1f}", flush=True)


def print_skill(scorecard, tasks, settings):
    references = pd.DataFrame(json.loads((scorecard.FOLDER / "references.json").read_text())).T
    scores = {name: {each: scorecard.score(task, each)["skill"] for each in settings} for name, task in tasks.items()}
    table = pd.DataFrame(scores).T.assign(labelled=references["labelled"])
    table.loc["**mean**"] = table.mean()
    table.loc["the best peer's mean"] = {each: scorecard.best_peer(references, each).mean() for each in settings}
    print(markdown(table))


def markdown(table, digits=1):
    lines = [f"| | {' | '.join(table.columns)} |", "|" + "---|" * (table.shape[1] + 1)]
    for name, row in table.iterrows():
        lines.append(f"| {name} | {' | '.join('' if pd.isna(cell) else f'{cell:.{digits}f}' for cell in row)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorecard")
    parser.add_argument("--setting", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--task", nargs="+", default=[""])
    parser.add_argument("--speed", dest="work", action="store_const", const=print_speed, default=print_skill)
    parser.add_argument("--million", dest="work", action="store_const", const=print_million)
    options = parser.parse_args()
    sys.path.insert(0, options.scorecard)
    scorecard = import_module("tables")
    warnings.simplefilter("ignore")
    tasks = scorecard.load_tasks(starts=tuple(options.task), seed=options.seed)
    options.work(scorecard, tasks, options.setting or list(scorecard.SETTINGS))


if __name__ == "__main__":
    main()
