"""Figures 4 to 6 of the MultiSTLP paper: accuracy as each of three parameters moves."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from afield.io.outputs import written_whole
from afield.learners.multistlp.estimator import MultiSourceTransferSVM
from afield.papers.data import Task
from afield.papers.protocol import TARGET_FOLDS, run_task
from afield.papers.search import PARAMETERS
from afield.papers.tables import PaperTable, scores_of
from afield.progress import track
from afield.report.figures import FAINT, GREY, legend_above, tidy

VALUES = tuple(10.0**power for power in range(-4, 5))


def sensitivity_table(folder: Path, tasks: Sequence[Task], quick: bool) -> PaperTable:
    """On the first of each data set's tasks that have most sources."""
    chosen = [max(own, key=lambda task: len(task.sources)) for _, own in groupby(tasks, lambda task: task.file)]
    settings = {f"{name}={value:g}": (name, value) for name in PARAMETERS for value in VALUES[:: 4 if quick else 1]}
    estimators = {key: MultiSourceTransferSVM().set_params(**{name: value}) for key, (name, value) in settings.items()}
    outcomes = []
    for task in track(chosen, "MultiSTLP, sensitivity"):
        outcomes += run_task(folder, task, estimators, {}, 1 if quick else TARGET_FOLDS, quick)
    means = scores_of(outcomes).groupby(["method", "task"], sort=False)["accuracy"].mean()
    figures = pd.DataFrame(
        [(*settings[key], task, 100 * mean) for (key, task), mean in means.items()],
        columns=["parameter", "value", "task", "accuracy"],
    )
    by_value = figures.pivot_table("accuracy", ["parameter", "task"], "value", sort=False)
    cells = by_value.map("{:.1f}".format).rename(columns="{:g}".format)
    cells.index = [f"{PARAMETERS[name]}, {task}" for name, task in by_value.index]
    caption = "Accuracy (%) as one parameter moves and the others keep their defaults. Nothing is chosen by it."
    return PaperTable("MultiSTLP, Figures 4 to 6: sensitivity", caption, cells.sort_index(), figures)


def plot_paths(folder: Path) -> dict[str, Path]:
    return {name: folder / f"sensitivity-{name.lower().replace('_', '-')}.png" for name in PARAMETERS}


def write_plots(figures: pd.DataFrame, folder: Path) -> None:
    for name, path in plot_paths(folder).items():
        with matplotlib.style.context(["default", {"font.size": 9}]), written_whole(path) as scratch:
            figure = Figure(figsize=(3.0, 3.0), layout="constrained")
            ax = figure.add_subplot(
                xscale="log", xlabel=f"{PARAMETERS[name]} (dotted: the default)", ylabel="Accuracy (%)"
            )
            for task, own in figures[figures["parameter"] == name].groupby("task", sort=False):
                ax.plot(own["value"], own["accuracy"], "o-", markersize=3, label=task)
            ax.axvline(getattr(MultiSourceTransferSVM(), name), color=GREY, linestyle=":")
            ax.set_ylim(min(60, figures["accuracy"].min() - 2), 101)
            ax.grid(axis="y", color=FAINT)
            ax.minorticks_off()
            tidy(ax)
            legend_above(ax)
            figure.savefig(scratch, dpi=96)
