"""The sentences that say what a model is. The report and `afield inspect` share them."""

from collections.abc import Collection

from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS
from afield.report.diagnostics import Diagnostics
from afield.report.phrases import counted, quoted


def what_it_learned_from(fit: Diagnostics) -> str:
    sources = fit.sources
    origin = f" from {counted(sources.count, 'source')}" if sources.count > 1 else ""
    if 1 < sources.count <= 5:
        origin += f" ({quoted(*sources.names)})"
    labelled = counted(fit.source_rows, "labelled row") + origin
    if not fit.target_rows:
        return f"{labelled}, and nothing from the target"
    target = counted(fit.target_rows, "target row")
    return f"{labelled}, and {target} with " + (
        f"class totals for {counted(fit.groups, 'group')}" if fit.groups else "no totals"
    )


def what_it_holds(holds: Collection[str]) -> str:
    if TARGET_ROWS in holds:
        whose = "target rows and source rows" if SOURCE_ROWS in holds else "target rows"
        return f"{whose}, or near copies of them, so share it only with people who may see those rows"
    if SOURCE_ROWS in holds:
        return "source rows, or near copies of them, but no target row"
    return "no source row and no target row"
