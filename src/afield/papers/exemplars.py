"""The experiments of "Exploiting Low-Rank Structure from Latent Domains for Domain Generalization"."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from afield.arrays import Array
from afield.baselines import LatentDomainSVM, SubcategorySVM, UndoBiasSVM
from afield.evaluation.comparison.folds import Fold
from afield.evaluation.comparison.plan import NOTHING, ROWS, Setting, Trial
from afield.evaluation.comparison.trials import Experiment
from afield.learners.dam.estimator import DomainAdaptationMachine
from afield.learners.exemplars.estimator import LowRankExemplarClassifier
from afield.messages import note
from afield.numerics.kernels import spread_width
from afield.papers.data import OFFICE, Task, load_task
from afield.papers.tables import PaperTable, published, scores_of
from afield.progress import track
from afield.report.text import number

SUBSPACE_COMPONENTS = 80
MEASURE = "Mean recall over the classes (%), with the published figure in brackets. Both feature sets are stand-ins."

Methods = dict[str, tuple[Any, Setting]]


def generalisation_table(folder: Path, tasks: Sequence[Task], quick: bool) -> PaperTable:
    return _table("LRE-SVMs, Table 1: domain generalisation", _generalising, folder, tasks, quick)


def adaptation_table(folder: Path, tasks: Sequence[Task], quick: bool) -> PaperTable:
    if find_spec("skada") is None:
        note("KMM and subspace alignment are left out, as they need skada: pip install 'afield[papers]'.")
    return _table("LRE-SVMs, Table 2: domain adaptation", _adapting, folder, tasks, quick)


def _as_published(task: Task) -> LowRankExemplarClassifier:
    C2, lambda1, lambda2 = (0.01, 100, 1000) if task.file == OFFICE else (1, 10, 10)
    return LowRankExemplarClassifier(10 * C2, C2, lambda1, lambda2, top_k=5, preprocess=None, solver="alternating")


def _svm() -> SVC:
    return SVC(kernel="linear")


def _generalising(task: Task, source: Array) -> Methods:
    methods: Methods = {
        "SVM": (_svm(), NOTHING),
        "SVM, one against the rest": (OneVsRestClassifier(_svm()), NOTHING),
        "Sub-C": (SubcategorySVM(keep_source_rows=True), NOTHING),
        "Undo-Bias": (UndoBiasSVM(), NOTHING),
    }
    for author, discovery in (("Hoffman", "cluster"), ("Gong", "reshape")):
        methods[f"{author}, ensemble"] = LatentDomainSVM(discovery, "ensemble", keep_source_rows=True), NOTHING
        methods[f"{author}, match"] = LatentDomainSVM(discovery, "match", keep_source_rows=True), ROWS
    return methods | {
        "E-SVMs": (clone(_as_published(task)).set_params(lambda1=0), NOTHING),
        "LRE-SVMs": (_as_published(task), NOTHING),
        "E-SVMs, our defaults": (LowRankExemplarClassifier(lambda1=0), NOTHING),
        "LRE-SVMs, our defaults": (LowRankExemplarClassifier(), NOTHING),
    }


def _adapting(task: Task, source: Array) -> Methods:
    machine = DomainAdaptationMachine(_as_published(task), smoothness=1, virtual_labels="published", exact_kernel=True)
    return {
        "SVM": (_svm(), NOTHING),
        **_from_skada(source),
        "LRE-SVMs with DAM": (machine, ROWS),
        "Weighted LRE-SVMs, our defaults": (LowRankExemplarClassifier(), ROWS),
        "LRE-SVMs with DAM, our defaults": (DomainAdaptationMachine(), ROWS),
    }


def _from_skada(source: Array) -> Methods:
    if find_spec("skada") is None:
        return {}
    # Importing skada switches metadata routing on; leaving the block puts the setting back.
    with config_context(enable_metadata_routing=True):
        from skada import KMMReweight, SubspaceAlignment

        weighted = _svm().set_fit_request(sample_weight=True)
        return {
            "KMM": (KMMReweight(weighted, gamma=1 / spread_width(source)), ROWS),
            "Subspace alignment": (
                SubspaceAlignment(_svm(), min(SUBSPACE_COMPONENTS, *source.shape), random_state=0),
                ROWS,
            ),
        }


def _table(
    title: str, methods_for: Callable[[Task, Array], Methods], folder: Path, tasks: Sequence[Task], quick: bool
) -> PaperTable:
    outcomes = []
    for task in track(tasks, title):
        rows, source, target = load_task(folder, task, quick)
        assert rows.tables[0].matrix is not None
        methods = methods_for(task, rows.tables[0].matrix[source])
        trials = [Trial(name, setting) for name, (_, setting) in methods.items()]
        bench = Experiment({name: estimator for name, (estimator, _) in methods.items()}, np.unique(rows.labels))
        # As in the paper, the rows that a method adapts to are the rows that score it. Their labels stay unread.
        outcomes += bench.run([Fold.of(task.name, rows, source, target, target, trials)], task.name)
    scores = scores_of(outcomes)
    theirs = published("exemplars.csv", ["method"])
    scores["ours"] = 100 * scores["balanced_accuracy"]
    figures = theirs.stack().dropna().astype(float)
    scores["published"] = [figures.get(key, np.nan) for key in zip(scores["method"], scores["task"], strict=True)]
    scores["cell"] = list(map(_beside, scores["ours"], scores["published"]))
    cells = scores.pivot_table("cell", "method", "task", aggfunc="first", sort=False)
    means = scores.groupby("method")[["ours", "published"]].agg(lambda values: values.to_numpy().mean())
    cells["Mean"] = [_beside(*means.loc[method]) for method in cells.index]
    return PaperTable(title, MEASURE, cells, scores[["task", "method", "ours", "published", "seconds"]])


def _beside(ours: float, theirs: float) -> str:
    return number(ours, ".1f") + ("" if np.isnan(theirs) else f" [{theirs:.1f}]")
