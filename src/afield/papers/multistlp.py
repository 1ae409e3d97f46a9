"""Tables 10 to 13 of "Multi-Source Selection Transfer Learning with Privacy-Preserving"."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.svm import LinearSVC

from afield.baselines import ARTL, GroupTransferNB, GroupTransferSVM, InverseCalibrationSVM, SelectiveTransferSVM
from afield.learners.auto.estimator import AutoClassifier
from afield.learners.multistlp.estimator import MultiSourceTransferSVM
from afield.papers.data import NEWS, REVIEWS, SPAM, Task
from afield.papers.protocol import REPEATS, TARGET_FOLDS, run_task
from afield.papers.search import SearchedTransferSVM
from afield.papers.tables import PaperTable, published, scores_of
from afield.progress import track
from afield.report.text import number

# Each table's score, its name, its scale and its format.
TABLES = {
    "10": ("accuracy", "accuracy (%)", 100, ".1f"),
    "11": ("recall", "recall (%)", 100, ".1f"),
    "12": ("precision", "precision (%)", 100, ".1f"),
    "13": ("seconds", "training time (CPU seconds on one thread)", 1, ".2f"),
}
OURS = "MultiSTLP"
COLUMNS = ("SVM", "IC-SVM", "TrGNB", "ARTL", "STL-SVM", "TSVM-GP", OURS, "searched", "as printed", "auto")
SEARCHED_VALUES = (1e-4, 1e-2, 1.0, 1e2, 1e4)
ARTL_ROWS = 3000
DATA_SETS = {NEWS: "20 Newsgroups", REVIEWS: "Sentiment", SPAM: "Spam"}
# The paper's spam target is missing, so a third inbox stands in for it.
STAND_INS = {"U1 vs U3": "U1 vs U4", "U2 vs U3": "U2 vs U4"}


def run_experiments(folder: Path, tasks: Sequence[Task], quick: bool) -> pd.DataFrame:
    """A row for each task, method and fold."""
    on_all = {
        "SVM": LinearSVC(random_state=0),
        OURS: MultiSourceTransferSVM(),
        "searched": SearchedTransferSVM(SEARCHED_VALUES[2:3] if quick else SEARCHED_VALUES),
        "as printed": MultiSourceTransferSVM(
            costs="fixed",
            source_weighting="eq11",
            coupling="literal",
            mean_matching="features",
            matching_ridge=0,
            intercept="solver",
        ),
        "auto": AutoClassifier(),
    }
    on_one = {
        "IC-SVM": InverseCalibrationSVM(),
        "TrGNB": GroupTransferNB(),
        "ARTL": ARTL(max_rows=ARTL_ROWS),
        "STL-SVM": SelectiveTransferSVM(costs="fixed"),
        "TSVM-GP": GroupTransferSVM(costs="fixed"),
    }
    run_task(folder, tasks[0], {OURS: on_all[OURS]}, on_one, 1, quick=True)  # loads compiled code, before any is timed
    outcomes = []
    for task in track(tasks, "MultiSTLP, Tables 10 to 13"):
        outcomes += run_task(
            folder, task, on_all, on_one if _is_published(task) else {}, 2 if quick else TARGET_FOLDS * REPEATS, quick
        )
    return scores_of(outcomes)


def score_table(scores: pd.DataFrame, table: str) -> PaperTable:
    metric, measure, scale, form = TABLES[table]
    theirs = published("multistlp.csv", ["table", "task"]).loc[table]
    rows: dict[str, dict[str, str]] = {}
    figures: list[dict[str, Any]] = []
    for (task, method), own in scores.groupby(["task", "method"], sort=False):
        mean = scale * own[metric].mean(skipna=False)
        deviation = scale * own[metric].std(skipna=False)
        rows.setdefault(task, {})[method] = f"{number(mean, form)} ({number(deviation, form)})"
        figures.append({"task": task, "method": method, "ours": mean, "deviation": deviation})
        if (name := STAND_INS.get(task, task)) in theirs.index and method in theirs:
            rows.setdefault(f"*published, {name}*", {})[method] = theirs.at[name, method]
            figures[-1]["published"] = float(theirs.at[name, method].split()[0])
    caption = "Mean, with the standard deviation over folds. STL-SVM alone is given the grouped rows' labels."
    cells = pd.DataFrame(rows).T.reindex(columns=COLUMNS)
    return PaperTable(f"MultiSTLP, Table {table}: {measure}", caption, cells, pd.DataFrame(figures))


def wilcoxon_table(scores: pd.DataFrame, tasks: Sequence[Task]) -> PaperTable:
    data_sets = {task.name: DATA_SETS[task.file] for task in tasks if _is_published(task)}
    paired = scores.assign(fold=scores.groupby(["task", "method"]).cumcount())
    paired = paired.pivot(index=["task", "fold"], columns="method", values="accuracy")
    figures = []
    rows = {}
    for data_set in dict.fromkeys(data_sets.values()):
        own = paired.loc[[task for task in data_sets if data_sets[task] == data_set]]
        row = rows[f"{data_set}, {len(own)} pairs"] = dict[str, str]()
        for method in (name for name in COLUMNS if name != OURS):
            gaps = np.round(100 * (own[OURS] - own[method]).to_numpy(), 9)  # so that equal gaps tie
            p = float(wilcoxon(gaps).pvalue) if gaps.any() else 1.0
            row[method] = f"{number(gaps.mean(), '+.1f')} ({number(p, '.1g')})"
            figures.append({"data": data_set, "method": method, "pairs": len(gaps), "lead": gaps.mean(), "p": p})
    caption = (
        "MultiSTLP's lead in points of accuracy, with the two-sided p. The folds share their sources and some rows, so "
        "p is smaller than independent trials would make it."
    )
    return PaperTable("MultiSTLP: Wilcoxon signed-rank tests", caption, pd.DataFrame(rows).T, pd.DataFrame(figures))


def _is_published(task: Task) -> bool:
    """The others pool the sources of the tasks before them, on which the single-source methods have run."""
    return task.file == NEWS or len(task.sources) == 1
