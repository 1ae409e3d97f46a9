"""A model in a few lines, for a terminal, a notebook or a page."""

from collections.abc import Iterable
from html import escape
from textwrap import fill

from afield.diagnostics.records import Diagnostics
from afield.encoding.scores import AnyEncoding
from afield.errors import listing
from afield.messages import counted, quoted, texts_of


def summary_rows(diagnostics: Diagnostics, encoding: AnyEncoding, holds: frozenset[str]) -> list[tuple[str, str]]:
    """(heading, text) pairs for a terminal or a notebook."""
    label = "" if diagnostics.label is None else f"{diagnostics.label!r}: "
    domains = diagnostics.sources.count
    target = f"{diagnostics.target_rows:,} rows" if diagnostics.target_rows else "not seen"
    known = f", with {known}" if (known := known_of_target(diagnostics)) else ""
    source = f"{diagnostics.source_rows:,} rows" if diagnostics.source_rows else "none"
    columns = f" from {listing(encoding.columns, 8)}" if encoding.columns else ""
    return [
        ("Predicts", label + listing(diagnostics.classes, 10)),
        ("Method", f"{diagnostics.method}. {diagnostics.summary}"),
        *([("Base", diagnostics.base)] if diagnostics.base else []),
        ("Source", source + (f" in {domains:,} domains" if domains > 1 else "")),
        ("Target", target + known),
        ("Features", f"{diagnostics.features:,}{columns}" + ", read as a histogram" * diagnostics.histogram),
        ("Holds", " and ".join(sorted(holds)) or "nobody's rows"),
    ]


def warning_rows(diagnostics: Diagnostics) -> list[tuple[str, str]]:
    return [("Warning", text) for text in texts_of(diagnostics.messages, warnings=True)]


def summary_text(title: str, rows: Iterable[tuple[str, str]]) -> str:
    lines = (
        fill(text, 110, initial_indent=f"  {name + ':':<12}", subsequent_indent=" " * 14, break_on_hyphens=False)
        for name, text in rows
    )
    return "\n".join([title, *lines])


def summary_html(title: str, rows: Iterable[tuple[str, str]]) -> str:
    cell = 'style="text-align: left"'
    lines = "".join(f"<tr><th {cell}>{name}</th><td {cell}>{escape(text)}</td></tr>" for name, text in rows)
    return f"<table><caption {cell}><b>{title}</b></caption>{lines}</table>"


def what_it_learned_from(fit: Diagnostics) -> str:
    sources = fit.sources
    origin = f" from {counted(sources.count, 'source')}" if sources.count > 1 else ""
    if 1 < sources.count <= 5:
        origin += f" ({quoted(*sources.names)})"
    given = [counted(fit.source_rows, "labelled row") + origin] if fit.source_rows else []
    given += [f"a base ({fit.base})"] if fit.base else []
    target = f"{counted(fit.target_rows, 'target row')} with {known_of_target(fit) or 'no totals'}"
    return ", and ".join([*given, target if fit.target_rows else "nothing from the target"])


def known_of_target(fit: Diagnostics) -> str:
    known = []
    if fit.target_people is not None:
        known.append(f"weights for {fit.target_people:,} people")
    if fit.groups:
        groupings = f" in {fit.groupings} groupings" if fit.groupings > 1 else ""
        known.append(f"totals for {counted(fit.groups, 'group')}{groupings}")
    if fit.target_labels:
        known.append(counted(fit.target_labels, "label"))
    return " and ".join(known)
