"""What a saved model is, and what it holds."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

from afield.diagnostics.cautions import what_it_holds
from afield.encoding.columns.measured import DateColumn
from afield.encoding.encoding import Encoding, TableEncoding
from afield.encoding.scores import own_encoding
from afield.errors import listing
from afield.messages import counted
from afield.model.archive import form_name
from afield.model.model import load
from afield.predictors.base import Predictor, parts_of
from afield.report.summary import summary_rows

COLUMNS_LISTED = 40


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: str
    features: int


@dataclass(frozen=True)
class Inspection:
    text: str
    data: dict[str, Any]  # the same, for JSON


def inspect_file(path: str | os.PathLike[str]) -> Inspection:
    model = load(path)
    fit, holds, size = model.diagnostics, model.predictor.holds(), Path(path).stat().st_size
    columns, forms = list(_columns(own_encoding(model.encoding))), _forms(model.predictor)
    notes = [message.text for message in fit.messages if not message.is_warning]
    rows = [(name, text) for name, text in summary_rows(fit, model.encoding, holds) if name != "Holds"]
    rows += _column_rows(columns)
    rows += [("Form", ", ".join(forms)), ("Holds", what_it_holds(holds)), *(("Note", note) for note in notes)]
    lines = [fill(text, 110, initial_indent=f"  {name + ':':<12}", subsequent_indent=" " * 14) for name, text in rows]
    data = {
        "model": str(path),
        "bytes": size,
        "method": fit.method,
        "summary": fit.summary,
        "label": fit.label,
        "classes": model.classes_.tolist(),
        "columns": [asdict(column) for column in columns],
        "features": fit.features,
        "histogram": fit.histogram,
        "source_rows": fit.source_rows,
        "domains": fit.sources.count,
        "target_rows": fit.target_rows,
        "groups": fit.groups,
        "groupings": fit.groupings,
        "target_labels": fit.target_labels,
        "base": fit.base,
        "weight": model.contents.weight,
        "forms": forms,
        "holds": sorted(holds),
        "notes": notes,
        "warnings": [message.text for message in fit.messages if message.is_warning],
    }
    return Inspection("\n".join([f"{path}: an afield model of {size:,} bytes, with a sound checksum", *lines]), data)


def _columns(encoding: Encoding) -> Iterator[ColumnSummary]:
    if not isinstance(encoding, TableEncoding):
        return
    for form in encoding.measured:
        yield ColumnSummary(form.name, "date" if isinstance(form, DateColumn) else "number", len(form.parts))
    yield from (ColumnSummary(form.name, "category", len(form.levels)) for form in encoding.categories)
    yield from (ColumnSummary(form.name, "text", len(form.weights)) for form in encoding.texts)


def _column_rows(columns: list[ColumnSummary]) -> Iterator[tuple[str, str]]:
    kinds = [
        ("number", "Numbers", None),
        ("date", "Dates", None),
        ("category", "Categories", "category name"),
        ("text", "Texts", "word"),
    ]
    for kind, heading, term in kinds:
        if chosen := [column for column in columns if column.kind == kind]:
            kept = f", with {counted(sum(column.features for column in chosen), term)} in the file" if term else ""
            yield heading, listing((column.name for column in chosen), COLUMNS_LISTED) + kept


def _forms(predictor: Predictor) -> list[str]:
    """The names of a predictor and of those inside it, outermost first."""
    return list(dict.fromkeys(form_name(part) for part in parts_of(predictor) if isinstance(part, Predictor)))
