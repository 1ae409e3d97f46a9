"""A self-contained HTML page of sentences and figures. Everything put into it is escaped."""

import io
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import afield
from afield.io.outputs import REPORT, check_replaceable, written_whole
from afield.report.figures import height_of_bars

# Narrow enough that a figure's text can still be read on a phone.
FIGURE_INCHES = 4.2


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Section:
    title: str
    finding: str  # what this fit shows
    guide: str = ""  # how to read the figure
    draw: Callable[[Axes], object] | None = None
    height: float | None = None  # in inches; a figure of `style.bars` finds its own
    table: Table | None = None


@dataclass(frozen=True)
class Page:
    kind: str  # a few words above the title
    title: str
    opening: Sequence[str]
    facts: Sequence[tuple[str, str]]  # a value, and what it counts
    cautions: Sequence[str]
    sections: Sequence[Section]
    notes: Sequence[str]
    footer: str
    table: Table | None = None  # under the first paragraph


def write_page(path: str | os.PathLike[str], page: Page) -> None:
    """The same page always gives the same bytes."""
    check_replaceable(path, REPORT)
    templates = Environment(
        loader=PackageLoader("afield.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html").render(page=page, svg=_svg, version=afield.__version__)
    with written_whole(path) as scratch:
        scratch.write_bytes(html.encode(errors="replace"))


def _svg(draw: Callable[[Axes], object], height: float | None, salt: int) -> Markup:
    """A figure as an SVG element. Its text stays text, which Matplotlib escapes and the browser sets."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": str(salt), "font.size": 9}
    text = io.StringIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(layout="constrained")
        ax = figure.add_subplot()
        draw(ax)
        figure.set_size_inches(FIGURE_INCHES, height or height_of_bars(ax))
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Inside HTML the prologue and namespaces are needless, and the groups' ids would repeat between figures.
    element = "<svg" + text.getvalue().partition("<svg")[2]
    element = re.sub(r' xmlns(:xlink)?="[^"]*"', "", element, count=2)
    return Markup(re.sub(r'<g id="[^"]*"', "<g", element))
