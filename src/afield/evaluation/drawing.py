"""A comparison's figures, drawn on a Matplotlib axis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from afield.errors import InputError
from afield.evaluation.conclusions import Conclusions
from afield.evaluation.settings import FLOOR, Trial
from afield.report.style import BLUE, FAINT, GREY, INK, ORANGE, Series, bars, plain, tidy

NOISY_COLOURS = (ORANGE, "#8a4fa3", "#2a8a6e")


def simulated_trials(found: Conclusions) -> list[Trial]:
    method = found.chosen("totals")
    return [trial for trial in found.trials("totals", method) if trial.setting.size] if method else []


def draw_sizes(found: Conclusions, metric: str, ax: Axes) -> None:
    """A line for each epsilon, between the floor and the ceiling."""
    trials = simulated_trials(found)
    if not trials:
        raise InputError("This plot needs a method that uses totals, and at least one size of group.")
    for place, epsilon in enumerate(dict.fromkeys(trial.setting.epsilon for trial in trials)):
        line = [trial for trial in trials if trial.setting.epsilon == epsilon]
        colour = BLUE if epsilon is None else NOISY_COLOURS[(place - 1) % len(NOISY_COLOURS)]
        name = "exact totals" if epsilon is None else f"epsilon {epsilon:g}"
        scores = [found.standing(trial).score for trial in line]
        ax.plot([trial.setting.size or 0 for trial in line], scores, "o-", color=colour, label=name, markersize=4)
    if (ceiling := found.ceiling()) is not None:
        ax.axhline(ceiling, color=INK, linestyle="--", linewidth=1, label="true labels")
    if (without := found.best_without_totals()) != FLOOR:
        ax.axhline(found.standing(without).score, color=INK, linestyle=":", linewidth=1, label="best without totals")
    ax.axhline(found.standing(FLOOR).score, color=GREY, linewidth=1.5, label="sources alone")
    sizes = sorted({trial.setting.size or 0 for trial in trials})
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.margins(0.08)
    ax.set_xlabel("Rows in a group", color=INK, loc="right")
    ax.set_ylabel(metric.replace("_", " ").capitalize(), color=INK)
    ax.grid(axis="y", color=FAINT)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, ncols=2, borderpad=0, labelspacing=0.25)
    tidy(ax)


def draw_methods(found: Conclusions, metric: str, ax: Axes) -> None:
    """Each method's gain on the sources alone, by what it was told."""
    floor = found.standing(FLOOR).score
    gains = {
        f"{plain(method, 18)}, told {told}": 100 * (standing.score - floor)
        for told in ("nothing", "rows", "totals", "labels")
        for method, standing in found.by_method(told).items()
    }
    title = f"Points of {metric.replace('_', ' ')} gained"
    bars(ax, list(gains), [Series("", np.array(list(gains.values())), BLUE)], title, "+.1f")
    for bar, gain in zip(ax.containers[-1], gains.values(), strict=True):
        bar.set_facecolor(BLUE if gain > 0 else ORANGE)
