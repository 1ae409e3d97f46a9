"""The sentences that say what a model is. The report and `afield inspect` share them."""

from collections.abc import Collection

from afield.diagnostics.records import Diagnostics
from afield.phrases import counted, quoted
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS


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


def what_it_holds(holds: Collection[str]) -> str:
    if TARGET_ROWS in holds:
        whose = "target rows and source rows" if SOURCE_ROWS in holds else "target rows"
        return f"{whose}, or near copies of them, so share it only with people who may see those rows"
    if SOURCE_ROWS in holds:
        return "source rows, or near copies of them, but no target row"
    return "no source row and no target row"
