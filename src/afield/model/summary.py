"""A model in a few lines."""

from afield.encoding.encoding import Encoding
from afield.errors import listing
from afield.report.diagnostics import Diagnostics


def summary_rows(diagnostics: Diagnostics, encoding: Encoding, holds: frozenset[str]) -> list[tuple[str, str]]:
    """(heading, text) pairs for a terminal or a notebook."""
    label = "" if diagnostics.label is None else f"{diagnostics.label!r}: "
    domains = diagnostics.sources.count
    target = f"{diagnostics.target_rows:,} rows" if diagnostics.target_rows else "not seen"
    totals = f", with totals for {diagnostics.groups:,} groups" if diagnostics.groups else ""
    columns = f" from {listing(encoding.columns, 8)}" if encoding.columns else ""
    rows = [
        ("Predicts", label + listing(diagnostics.classes, 10)),
        ("Method", f"{diagnostics.method}. {diagnostics.summary}"),
        ("Source", f"{diagnostics.source_rows:,} rows" + (f" in {domains:,} domains" if domains > 1 else "")),
        ("Target", target + totals),
        ("Features", f"{diagnostics.features:,}{columns}"),
        ("Holds", " and ".join(sorted(holds)) or "nobody's rows"),
    ]
    return rows + [("Warning", message.text) for message in diagnostics.messages if message.is_warning]
