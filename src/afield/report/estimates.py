"""What `afield.estimate` found, as a page."""

import os
from collections.abc import Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from afield.diagnostics.records import MIN_ROWS
from afield.messages import counted, quoted
from afield.names import name_text
from afield.report.figures import BLUE, FAINT, INK, plain, tidy
from afield.report.page import Page, Section, Table, write_page

MOST_SUBGROUPS = 200
MOST_DRAWN = 20
CLASSES_SHOWN = 6
INTERVALS = (
    "Each interval is meant to hold the true share 95 times in 100. It allows for chance, and for the target differing "
    "from the source in ways that totals cannot show."
)


def share_text(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({100 * low:.1f}\N{WORD JOINER}\N{EN DASH}\N{WORD JOINER}{100 * high:.1f})"


def write_estimates(
    path: str | os.PathLike[str], frame: pd.DataFrame, cautions: Sequence[str], notes: Sequence[str]
) -> None:
    """A page of what `afield.estimate` returned."""
    by = list(frame.columns[: frame.columns.get_loc("class")])
    classes = [own for _, own in frame.groupby("class", sort=False)]
    count = len(classes[0])
    classes = sorted(classes, key=lambda own: -(own["rows"] @ own["share"]))[:CLASSES_SHOWN]
    sections = []
    for own in sorted(classes, key=lambda own: own.index[0]):
        shown = own[own["rows"] >= MIN_ROWS].nlargest(MOST_SUBGROUPS, "rows").sort_index()
        sections.append(_section(shown, by, name_text(own["class"].iloc[0]), count))
    page = Page(
        kind="afield estimates",
        title=f"Class shares by {quoted(*map(str, by))}" if by else "Class shares",
        opening=[
            f"These shares are estimated from a model, and from totals if any were given. {INTERVALS}",
            "The bounds are what exact totals allow, whatever the model.",
        ],
        facts=[(f"{classes[0]['rows'].sum():,.0f}", "rows, by weight if any"), (f"{count:,}", "subgroups")],
        cautions=cautions,
        sections=sections,
        notes=notes,
        footer=f"This page shows no subgroup of under {MIN_ROWS} rows, and at most {CLASSES_SHOWN} classes.",
    )
    write_page(path, page)


def _section(shown: pd.DataFrame, by: list[str], label: str, count: int) -> Section:
    title = f"The share of {quoted(label)}"
    if shown.empty:
        return Section(title, f"No subgroup has {MIN_ROWS} rows.")
    names = [", ".join(name_text(part) or "(blank)" for part in key) or "All rows" for key in shown[by].to_numpy()]
    shown = shown[["rows", "share", "low", "high", "least", "most"]].assign(name=names)
    rows = [
        [row.name, f"{row.rows:,.0f}", share_text(row.share, row.low, row.high), f"{row.least:.1%} to {row.most:.1%}"]
        for row in shown.itertuples()
    ]
    lowest, highest = (shown.loc[at] for at in (shown["share"].idxmin(), shown["share"].idxmax()))
    finding = f"It is {highest['share']:.1%} in {quoted(highest['name'])}"
    finding += f", and {lowest['share']:.1%} in {quoted(lowest['name'])}." if len(shown) > 1 else "."
    drawn = shown.nlargest(MOST_DRAWN, "rows").sort_index()
    guide = f"For room, the chart has the {len(drawn)} largest subgroups. " if len(drawn) < len(shown) else ""
    if len(shown) < count:
        guide += f"The table leaves out the {counted(count - len(shown), 'smallest subgroup')}."
    table = Table(["Subgroup", "Rows", "Share (95% interval)", "Bounds"], rows)
    return Section(title, finding, guide, partial(_draw, drawn), 0.6 + 0.24 * len(drawn), table)


def _draw(shown: pd.DataFrame, ax: Axes) -> None:
    places = range(len(shown))
    ax.hlines(places, shown["low"], shown["high"], color=BLUE, linewidth=2, alpha=0.45)
    ax.plot(shown["share"], places, "o", color=BLUE, markersize=4)
    ax.set_yticks(places, [plain(name) for name in shown["name"]])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel("Share, with its 95% interval", color=INK, loc="right")
    ax.grid(axis="x", color=FAINT)
    tidy(ax)
