"""The look that all plots share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from afield.arrays import Array

INK = "#1f2933"
BLUE = "#1f62a8"
ORANGE = "#d9730d"
GREY = "#a3adb8"
FAINT = "#e4e8ec"

LONGEST_LABEL = 26


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    values: Array
    colour: str


def plain(text: str, longest: int = LONGEST_LABEL) -> str:
    """A user's text as a label: one short line, with nothing that Matplotlib would read as mathematics."""
    line = "".join(character if character.isprintable() else " " for character in text)
    if len(line) > longest:
        tail = longest // 2  # names that share a long start differ at the end
        line = f"{line[: longest - tail - 1]}…{line[-tail:]}"
    return line.replace("$", r"\$")


def tidy(ax: Axes) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelcolor=INK)
    ax.set_axisbelow(True)


def legend_above(ax: Axes) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0, handlelength=1, labelspacing=0.25)


def bars(ax: Axes, labels: Sequence[str], series: Sequence[Series], axis_label: str, number_format: str) -> None:
    """Horizontal bars from the top down, each with its value. `labels` must be `plain` already."""
    places, height = np.arange(len(labels)), 0.74 / len(series)
    for position, one in enumerate(series):
        offset = (position - (len(series) - 1) / 2) * height
        drawn = ax.barh(places + offset, one.values, height * 0.92, color=one.colour, label=one.name)
        texts = [format(value + 0.0, number_format).replace("-", "\N{MINUS SIGN}") for value in one.values]
        ax.bar_label(drawn, texts, padding=3, color=INK)
    values = np.concatenate([[0], *(one.values for one in series)])
    is_two_sided = values.min() < 0
    room = (0.36 if is_two_sided else 0.2) * (np.ptp(values) or 1)
    ax.set_xlim(values.min() - room * is_two_sided, values.max() + room)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.set_yticks(places, labels)
    ax.set_xticks([])
    ax.set_xlabel(axis_label, color=INK, loc="right")
    ax.axvline(0, color=GREY, linewidth=0.8)
    tidy(ax)
    if len(series) > 1:
        legend_above(ax)


def height_of_bars(ax: Axes) -> float:
    """The inches that a figure of `bars` needs."""
    series = len(ax.containers)
    return 0.4 + len(ax.get_yticks()) * (0.12 + 0.14 * series) + (0.19 * series if series > 1 else 0)
