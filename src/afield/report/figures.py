"""The look that all plots share, and each part of the diagnostics drawn on a Matplotlib axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from afield.arrays import Array
from afield.diagnostics.records import ClassShares, Correlations, HeldOutTotals, LatentMap, Shifts, Sources

INK = "#1f2933"
BLUE = "#1f62a8"
ORANGE = "#d9730d"
GREY = "#a3adb8"
FAINT = "#e4e8ec"

LONGEST_LABEL = 26

MOST_BARS = 12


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
    places = np.arange(len(labels))
    height = 0.74 / len(series)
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


def both_ends(values: Array) -> Array:
    """Positions in ascending order of value, without the middle ones if there are too many to draw."""
    order = np.argsort(values, kind="stable")
    return order if len(order) <= MOST_BARS else np.delete(order, slice(MOST_BARS // 2, -MOST_BARS // 2))


def source_names(sources: Sources) -> tuple[str, ...]:
    return sources.names if sources.count > 1 else ("the source",)


def draw_distances(sources: Sources, ax: Axes) -> None:
    kinds = [("to the target", sources.to_target, BLUE), ("to the other sources", sources.to_others, GREY)]
    known = [Series(name, values, colour) for name, values, colour in kinds if values is not None]
    shown = both_ends(known[0].values)
    labels = [plain(source_names(sources)[position]) for position in shown]
    series = [Series(one.name, one.values[shown], one.colour) for one in known]
    title = "Distance" if len(series) > 1 else f"Distance {series[0].name}"
    bars(ax, labels, series, f"{title}, in standard deviations", ".2f")


def draw_shifts(shifts: Shifts, ax: Axes) -> None:
    labels = [plain(name) for name in shifts.names]
    bars(ax, labels, [Series("", shifts.gaps, BLUE)], "Target less sources, in standard deviations", "+.2f")
    for bar, gap in zip(ax.containers[-1], shifts.gaps, strict=True):
        bar.set_facecolor(BLUE if gap > 0 else ORANGE)


def draw_weights(names: Sequence[str], weights: Array, ax: Axes) -> None:
    shown = np.argsort(-weights, kind="stable")[:MOST_BARS]
    bars(ax, [plain(names[position]) for position in shown], [Series("", weights[shown], BLUE)], "Weight", ".0%")


def draw_shares(classes: Sequence[str], shares: ClassShares, ax: Axes) -> None:
    kinds = [
        ("sources", shares.source, GREY),
        ("target, by the totals", shares.released, ORANGE),
        ("target, as predicted", shares.predicted, BLUE),
    ]
    known = [Series(name, values, colour) for name, values, colour in kinds if values is not None]
    shown = np.sort(np.argsort(-np.max([one.values for one in known], axis=0), kind="stable")[:MOST_BARS])
    series = [Series(one.name, one.values[shown], one.colour) for one in known]
    bars(ax, [plain(classes[position]) for position in shown], series, "Share of rows", ".0%")


def draw_totals(classes: Sequence[str], totals: HeldOutTotals, ax: Axes) -> None:
    is_binary = len(classes) == 2
    shown = slice(1, 2) if is_binary else slice(None)
    released = totals.released[:, shown]
    predicted = totals.predicted[:, shown]
    areas = np.repeat(12 + 40 * totals.rows / totals.rows.max(), released.shape[1])
    opacity = float(np.clip(4 / np.sqrt(released.size), 0.2, 0.75))
    ax.scatter(released.ravel(), predicted.ravel(), areas, color=BLUE, alpha=opacity, linewidths=0)
    low = min(released.min(), predicted.min()) - 0.04
    high = max(released.max(), predicted.max()) + 0.04
    ax.plot([low, high], [low, high], color=GREY, linewidth=1, linestyle="--", zorder=0.9, label="perfect agreement")
    subject = f"“{plain(classes[1])}”" if is_binary else "each class"
    ax.set_xlabel(f"Released share of {subject}", color=INK)
    ax.set_ylabel("Predicted share", color=INK)
    ax.set(xlim=(low, high), ylim=(low, high))
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(color=FAINT)
    tidy(ax)
    legend_above(ax)


def draw_latent_map(latent: LatentMap, ax: Axes) -> None:
    total = int(latent.sizes.sum())
    ends = np.cumsum(latent.sizes)
    likelihoods = latent.likelihoods.astype(np.float64)
    low, high = np.quantile(likelihoods, [0.05, 0.97])  # or the diagonal alone would set the scale
    image = ax.imshow(likelihoods, "Blues", vmin=low, vmax=high, extent=(0, total, total, 0), interpolation="none")
    for end, size in zip(ends, latent.sizes, strict=True):
        ax.add_patch(Rectangle((end - size, end - size), size, size, fill=False, color=ORANGE, clip_on=False))
    numbers = [str(block + 1) for block in range(len(ends))]
    ax.set_xticks(ends - latent.sizes / 2, numbers)
    ax.set_yticks(ends - latent.sizes / 2, numbers)
    ax.set_xlabel(f"Exemplars of “{plain(latent.label)}”, by latent domain", color=INK)
    ax.set_ylabel("The same rows, as scored", color=INK)
    tidy(ax)
    scale = ax.figure.colorbar(image, ax=ax, shrink=0.6, aspect=25, label="Likelihood, as relative log odds")
    scale.ax.spines[:].set_visible(False)


def draw_correlations(classes: Sequence[str], correlations: Correlations, ax: Axes) -> None:
    series = [Series("this model", correlations.after, BLUE)]
    if correlations.before is not None:
        series.insert(0, Series("before adapting", correlations.before, GREY))
    if len(classes) == 2:
        labels = [plain(name) for name in correlations.names]
        subject = f"“{plain(classes[1], 16)}”"
    else:
        pairs = zip(correlations.names, correlations.classes, strict=True)
        labels = [f"{plain(name, 18)} → {plain(label, 14)}" for name, label in pairs]
        subject = "the class"
    bars(ax, labels, series, f"Correlation with the probability of {subject}", "+.2f")
