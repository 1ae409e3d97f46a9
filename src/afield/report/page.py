"""A model's report."""

import os
from collections.abc import Collection

from afield.diagnostics.cautions import cautions
from afield.diagnostics.records import MIN_ROWS, Diagnostics
from afield.phrases import quoted
from afield.report.sections import how_good, scores_table, sections
from afield.report.shell import Page, Section, write_page
from afield.report.wording import what_it_holds, what_it_learned_from


def write_report(path: str | os.PathLike[str], fit: Diagnostics, holds: Collection[str] = ()) -> None:
    """Write one self-contained HTML page. `holds` says whose rows the model's predictor contains."""
    subject = "a class" if fit.label is None else quoted(fit.label)
    choices = quoted(*fit.classes, conjunction="or") if len(fit.classes) <= 5 else f"one of {len(fit.classes)} classes"
    facts = [
        (fit.source_rows, "labelled rows"),
        (fit.sources.count, "source" if fit.sources.count == 1 else "sources"),
        (fit.target_rows, "target row" if fit.target_rows == 1 else "target rows"),
        (fit.groups, "group with totals" if fit.groups == 1 else "groups with totals"),
        (len(fit.classes), "classes"),
        (fit.features, "feature" if fit.features == 1 else "features"),
    ]
    origin = ", and learns from labelled rows of others, the sources" if fit.source_rows else ""
    fitted = Section(
        "What was fitted",
        f"This model classes each row as {choices}. It is meant for one population, the target{origin}. "
        f"It was given {what_it_learned_from(fit)}.",
        f"The method is {quoted(fit.method)}. {fit.summary}",
    )
    page = Page(
        kind="afield model report",
        title=f"Predicting {subject} for a population with {'few' if fit.target_labels else 'no'} labels",
        opening=[how_good(fit)],
        facts=[(f"{count:,}", name) for count, name in facts if count],
        cautions=[*cautions(fit), *([f"The model file holds {what_it_holds(holds)}."] if holds else [])],
        sections=[fitted, *sections(fit)],
        table=scores_table(fit),
        notes=[message.text for message in fit.messages if not message.is_warning],
        footer=(
            f"This page holds no target row and names no group; every figure on the target covers at least {MIN_ROWS} "
            f"rows. On large data, estimates, distances and correlations come from samples."
        ),
    )
    write_page(path, page)
