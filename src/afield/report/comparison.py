"""A comparison of methods, as an HTML page."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from afield.errors import InputError
from afield.messages import quoted
from afield.report.figures import BLUE, FAINT, GREY, INK, ORANGE, Series, bars, plain, tidy
from afield.report.page import Page, Section, Table, write_page
from afield.report.text import ScoreStyle

NOISY_COLOURS = (ORANGE, "#8a4fa3", "#2a8a6e")
LEVELS = {"true labels": (INK, "--"), "best without totals": (INK, ":"), "sources alone": (GREY, "-")}


@dataclass(frozen=True)
class ComparisonView:
    """All that the page shows."""

    label: str | None
    metric: ScoreStyle
    procedure: str
    legend: str
    which_method: Sequence[str]
    whether_totals: Sequence[str]
    stages: Mapping[str, float]  # from the floor to the ceiling
    by_size: Mapping[float | None, Mapping[int, float]]  # for each epsilon, the score at each size of group
    gains: Mapping[tuple[str, str], float]  # on the floor, by method and what it was told
    domains: Table
    results: Table
    cautions: Sequence[str]
    notes: Sequence[str]


def write_comparison(path: str | os.PathLike[str], view: ComparisonView) -> None:
    results = [[re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", first), *rest] for first, *rest in view.results.rows]
    sections = [
        Section(
            "Is it worth asking for totals, and how fine?",
            " ".join(view.whether_totals),
            "The groups here are simulated. Each line is one kind of release; a smaller epsilon adds more noise. The "
            "axis does not start at zero.",
            partial(draw_sizes, view),
            height=3.3,
        )
        if view.by_size
        else Section("Is it worth asking for totals?", " ".join(view.whether_totals)),
        Section(
            "Which method?",
            " ".join(view.which_method),
            "Each bar is a gain on the sources alone. A gain is called clear when it is beyond the luck of which rows "
            "were scored, and shows on half the targets or more.",
            partial(draw_gains, view) if view.gains else None,
        ),
        Section("Target by target", "A real target may be like any of these, or none.", table=view.domains),
        Section("Every result", view.legend, table=Table(view.results.header, results)),
    ]
    page = Page(
        kind="afield comparison",
        title=f"Predicting {'the label' if view.label is None else quoted(view.label)} in a new domain",
        opening=[f"{view.procedure} Scores are {view.metric.name}."],
        facts=[(view.metric.text(score), name) for name, score in view.stages.items()],
        cautions=view.cautions,
        sections=sections,
        notes=view.notes,
        footer="This page holds scores, and the names of domains and columns.",
    )
    write_page(path, page)


def draw_sizes(view: ComparisonView, ax: Axes) -> None:
    """A line for each epsilon, between the floor and the ceiling."""
    if not view.by_size:
        raise InputError("This plot needs a method that uses totals, and at least one size of group.")
    for place, (epsilon, line) in enumerate(view.by_size.items()):
        colour = BLUE if epsilon is None else NOISY_COLOURS[(place - 1) % len(NOISY_COLOURS)]
        name = "exact totals" if epsilon is None else f"epsilon {epsilon:g}"
        ax.plot(list(line), list(line.values()), "o-", color=colour, label=name, markersize=4)
    levels = {view.stages[name]: name for name in LEVELS if name in view.stages}  # equal ones are drawn once
    for score, name in levels.items():
        colour, style = LEVELS[name]
        ax.axhline(score, color=colour, linestyle=style, linewidth=1.2, label=name)
    sizes = sorted({size for line in view.by_size.values() for size in line})
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.xaxis.set_minor_locator(NullLocator())
    if view.metric.number_format.endswith("%"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.margins(0.08)
    ax.set_xlabel("Rows in a group", color=INK, loc="right")
    ax.set_ylabel(view.metric.title, color=INK)
    ax.grid(axis="y", color=FAINT)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, ncols=2, borderpad=0, labelspacing=0.25)
    tidy(ax)


def draw_gains(view: ComparisonView, ax: Axes) -> None:
    labels = [f"{plain(method, 18)}, told {told}" for method, told in view.gains]
    gains = np.array(list(view.gains.values()))
    bars(ax, labels, [Series("", gains, BLUE)], f"Improvement in {view.metric.name}", f"+{view.metric.number_format}")
    for bar, gain in zip(ax.containers[-1], gains, strict=True):
        bar.set_facecolor(BLUE if gain > 0 else ORANGE)
