"""What a saved model is, and what it holds."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from afield.diagnostics.cautions import what_it_holds
from afield.encoding.columns.measured import DateColumn
from afield.encoding.encoding import Encoding, TableEncoding
from afield.encoding.scores import own_encoding
from afield.errors import listing
from afield.messages import counted, texts_of
from afield.model.archive import form_name
from afield.model.model import Model, load
from afield.predictors.base import Predictor, parts_of
from afield.report.summary import summary_rows, summary_text, warning_rows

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
    fit = model.diagnostics
    holds = model.predictor.holds()
    size = Path(path).stat().st_size
    columns = list(_columns(own_encoding(model.encoding)))
    forms = _forms(model.predictor)
    rows = [
        *(row for row in summary_rows(fit, model.encoding, holds) if row[0] != "Holds"),
        *warning_rows(fit),
        *_column_rows(columns),
        ("Form", ", ".join(forms)),
        ("Holds", what_it_holds(holds)),
        *(("Note", text) for text in texts_of(fit.messages, warnings=False)),
    ]
    text = summary_text(f"{path}: an afield model of {size:,} bytes, with a sound checksum", rows)
    of_file = {"model": str(path), "bytes": size, "columns": list(map(asdict, columns)), "forms": forms}
    return Inspection(text, model_facts(model) | of_file)


def model_facts(model: Model) -> dict[str, Any]:
    """For JSON."""
    fit = model.diagnostics
    return {
        "method": fit.method,
        "summary": fit.summary,
        "label": fit.label,
        "classes": model.classes_.tolist(),
        "columns": model.encoding.columns,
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
        "holds": sorted(model.predictor.holds()),
        "notes": texts_of(fit.messages, warnings=False),
        "warnings": texts_of(fit.messages, warnings=True),
    }


def _columns(encoding: Encoding) -> Iterator[ColumnSummary]:
    if not isinstance(encoding, TableEncoding):
        return
    for column in encoding.measured:
        yield ColumnSummary(column.name, "date" if isinstance(column, DateColumn) else "number", len(column.parts))
    yield from (ColumnSummary(column.name, "category", len(column.levels)) for column in encoding.categories)
    yield from (ColumnSummary(column.name, "text", len(column.weights)) for column in encoding.texts)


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
