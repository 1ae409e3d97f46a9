"""`auto` on real tables with natural groups: its skill beside the recorded peers', and its time beside LightGBM's.

    python benchmarks/tables.py SCORECARD [--setting nothing natural] [--seed 1] [--speed]

SCORECARD is the folder that holds tables.py and table_tasks.py. The peers were measured at seed 0.
"""

import argparse
import json
import sys
import warnings
from functools import partial
from importlib import import_module

import lightgbm
import pandas as pd
from timing import best_time

import afield


def early_stopped_lightgbm(task, threads):
    """What an analyst would fit: LightGBM's defaults, stopped on a fifth of the source."""
    X = task.rows(task.source)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    y = task.y[task.source]
    cut = len(y) // 5
    model = lightgbm.LGBMClassifier(n_estimators=1000, learning_rate=0.05, n_jobs=threads, verbose=-1)
    stopping = lightgbm.early_stopping(30, verbose=False)
    return model.fit(X[cut:], y[cut:], eval_set=[(X[:cut], y[:cut])], callbacks=[stopping])


def print_speed(scorecard, tasks, settings):
    times = {}
    for name, task in tasks.items():
        peer = min(best_time(partial(early_stopped_lightgbm, task, threads), 2)[0] for threads in (1, 2))
        fits = {setting: partial(afield.fit, **scorecard.arguments(task, setting)) for setting in settings}
        times[name] = {"LightGBM": peer} | {setting: best_time(fit, 2)[0] for setting, fit in fits.items()}
    seconds = pd.DataFrame(times).T
    ratios = seconds.div(seconds["LightGBM"], axis=0)
    print(markdown(pd.DataFrame({"median seconds": seconds.median(), "median ratio": ratios.median()}).T, 2))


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
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    sys.path.insert(0, options.scorecard)
    scorecard = import_module("tables")
    warnings.simplefilter("ignore")
    tasks = scorecard.load_tasks(seed=options.seed)
    (print_speed if options.speed else print_skill)(scorecard, tasks, options.setting or list(scorecard.SETTINGS))


if __name__ == "__main__":
    main()
