"""A model in a few lines."""

from afield.diagnostics.records import Diagnostics
from afield.encoding.scores import AnyEncoding
from afield.errors import listing
from afield.report.wording import known_of_target


def summary_rows(diagnostics: Diagnostics, encoding: AnyEncoding, holds: frozenset[str]) -> list[tuple[str, str]]:
    """(heading, text) pairs for a terminal or a notebook."""
    label = "" if diagnostics.label is None else f"{diagnostics.label!r}: "
    domains = diagnostics.sources.count
    target = f"{diagnostics.target_rows:,} rows" if diagnostics.target_rows else "not seen"
    known = f", with {known}" if (known := known_of_target(diagnostics)) else ""
    source = f"{diagnostics.source_rows:,} rows" if diagnostics.source_rows else "none"
    columns = f" from {listing(encoding.columns, 8)}" if encoding.columns else ""
    rows = [
        ("Predicts", label + listing(diagnostics.classes, 10)),
        ("Method", f"{diagnostics.method}. {diagnostics.summary}"),
        *([("Base", diagnostics.base)] if diagnostics.base else []),
        ("Source", source + (f" in {domains:,} domains" if domains > 1 else "")),
        ("Target", target + known),
        ("Features", f"{diagnostics.features:,}{columns}"),
        ("Holds", " and ".join(sorted(holds)) or "nobody's rows"),
    ]
    return rows + [("Warning", message.text) for message in diagnostics.messages if message.is_warning]
