"""What to be wary of: the cautions of a fit, and the problems of a model that meets new rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import logit, ndtri, stdtrit

from afield.arrays import Array
from afield.diagnostics.correlations import are_reversed
from afield.diagnostics.drift import FALSE_ALARMS, Drift
from afield.diagnostics.misfit import Misfit
from afield.diagnostics.records import MIN_ROWS, ColumnFinding, Diagnostics, Reference
from afield.messages import counted, joined, quoted, texts_of
from afield.names import name_text
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS

# A distance below this, in standard deviations, is too small to remark on.
NOTABLE_DISTANCE = 0.15
NOTABLE_SHARE = 0.1
SCARCE_ROWS = 20
LARGE_GAP = 1.5  # of one feature, in standard deviations
NOTABLE_SKILL = 0.01
WIDE_INTERVAL = 0.2  # of accuracy

# A problem must be both beyond chance and large enough to act on.
LEAST_SHIFT = 0.15  # in the log odds of a class
LEAST_SLOPE = 0.5  # of the true log odds on the predicted ones
EFFECT_GROWTH = 1.5
EFFECT_MARGIN = 0.25  # added to that times the deviation of the groups' effects at the fit
EFFECT_ERRORS = 4  # a variance's estimate has a long upper tail
ANY_EFFECT = 1.0  # the most that real groups show in the benchmark's tasks
RANDOM_GROUPS = 0.7  # the randomness from which groups count as drawn at random


@dataclass(frozen=True)
class ModelProblem:
    """A reason to doubt a model on some rows, as `afield.evaluate` lists them.

    Attributes
    ----------
    kind : {"stale", "unexplained totals", "unexplained labels", "drift", "column"}
    text : str
        What was found, and what to do.
    column : str or None
        The column at fault, if one is.
    """

    kind: Literal["stale", "unexplained totals", "unexplained labels", "drift", "column"]
    text: str
    column: str | None = None


@dataclass(frozen=True)
class Caution:
    """A reason to be wary of a fit."""

    kind: str
    text: str


def cautions(fit: Diagnostics, holds: Collection[str] = ()) -> Iterator[Caution]:
    """`holds` says whose rows the model's predictor contains."""
    yield from (Caution("warning", text) for text in texts_of(fit.messages, warnings=True))
    yield from _about_scores(fit)
    yield from _about_reversals(fit)
    yield Caution("not measured", _what_was_not_measured(fit))
    yield from _about_distance(fit)
    yield from _about_totals(fit)
    yield from _about_scarce_classes(fit)
    if holds:
        yield Caution("holds rows", f"The model file holds {what_it_holds(holds)}.")


def _about_scarce_classes(fit: Diagnostics) -> Iterator[Caution]:
    if fit.shares.source is None:
        return
    rows = fit.shares.source * fit.source_rows
    if scarce := [name for name, count in zip(fit.classes, rows.round(), strict=True) if count < SCARCE_ROWS]:
        text = f"The sources have fewer than {SCARCE_ROWS} rows of {quoted(*scarce)}, which is little to learn from."
        yield Caution("scarce class", text)


def _what_was_not_measured(fit: Diagnostics) -> str:
    remedy = "To measure it, label a sample of rows there and run “afield evaluate”."
    if not fit.target_rows:
        return f"The model saw no rows from where it will be used, so its accuracy there is unknown. {remedy}"
    if fit.shares.predicted is None:
        few = counted(fit.target_rows, "row") if fit.target_rows < MIN_ROWS else "a few people"
        return (
            f"The target has only {few}: too few to describe without exposing them, so "
            f"this page says nothing of them. Accuracy on the target is unknown. {remedy}"
        )
    if fit.assessment is not None:
        basis = "the model's own ranking within each group" if fit.groups else "the model's probabilities being right"
        return f"Accuracy on the target is estimated, not measured, and the estimate rests on {basis}. {remedy}"
    return f"Nothing here measures accuracy on the target's own rows. {remedy}"


def _about_scores(fit: Diagnostics) -> Iterator[Caution]:
    if (found := fit.assessment) is None:
        return
    flat = 1 - found.shares @ found.shares
    brier = found.scores.index("brier")
    if flat > 0 and found.model[brier, 0] > (1 - NOTABLE_SKILL) * flat:
        yield Caution(
            "no skill",
            "The model is estimated to do little or no better than giving every row the overall class shares.",
        )
    if found.shifted_base is not None and found.model[brier, 0] > found.shifted_base[brier, 0] + NOTABLE_SKILL * flat:
        yield Caution(
            "base is better",
            f"The base with one shift is estimated to do better than this model: its Brier score is "
            f"{found.shifted_base[brier, 0]:.3f}, against {found.model[brier, 0]:.3f}.",
        )
    accuracy, low, high = found.model[found.scores.index("accuracy")]
    if accuracy < found.shares.max() + NOTABLE_SKILL * flat:
        yield Caution(
            "low accuracy",
            "Its predicted classes are estimated to be right no more often than the commonest class is. Use its "
            "probabilities, or a threshold.",
        )
    if high - low > WIDE_INTERVAL:
        yield Caution(
            "wide interval",
            f"Little is known of the model's accuracy on the target: it may be anything from {low:.0%} to {high:.0%}.",
        )


def _about_reversals(fit: Diagnostics) -> Iterator[Caution]:
    correlations = fit.drivers
    if correlations is None or correlations.before is None:
        return
    reversals = [
        f"{quoted(correlations.names[at])} (from {correlations.before[at]:+.2f} to {correlations.after[at]:+.2f} with "
        f"{quoted(correlations.classes[at])})"
        for at in np.flatnonzero(are_reversed(correlations.before, correlations.after))
    ]
    if reversals:
        cause = "Totals can credit a column with what is really a difference between groups. " * bool(fit.groups)
        yield Caution(
            "reversal",
            f"Adapting reversed how the predictions go with {joined(reversals)}. {cause}Unless you expect that, do "
            "not trust the model to compare such subgroups.",
        )


def _about_distance(fit: Diagnostics) -> Iterator[Caution]:
    if fit.shifts is not None:
        far = [name for name, gap in zip(fit.shifts.names, fit.shifts.gaps, strict=True) if abs(gap) >= LARGE_GAP]
        if far:
            yield Caution(
                "far feature",
                f"In {quoted(*far)}, the target is over {LARGE_GAP} standard deviations from the sources, which say "
                "little of such rows.",
            )
    distance = fit.sources.pooled_to_target
    others = fit.sources.to_others
    if distance is not None and others is not None and distance > max(NOTABLE_DISTANCE, 1.2 * others.max()):
        yield Caution(
            "far target",
            f"The target is further from the sources ({distance:.2f} standard deviations) than any source is from the "
            f"rest (at most {others.max():.2f}). Accuracy measured on the sources may not carry over.",
        )


def _about_totals(fit: Diagnostics) -> Iterator[Caution]:
    shares = fit.shares
    held_out = fit.held_out
    if fit.inexact_totals:
        yield Caution("inexact totals", "Some totals are noisy or suppressed, so released shares are approximate.")
    if held_out is not None and held_out.pools >= 5 and held_out.error > 1.1 * held_out.flat_error:
        yield Caution(
            "held-out totals",
            "On held-out groups, the model predicted the totals worse than one overall share would have.",
        )
    known = shares.source if shares.released is None else shares.released
    if shares.predicted is None or known is None:
        return
    worst = int(np.abs(shares.predicted - known).round(6).argmax())
    if abs(shares.predicted[worst] - known[worst]) > NOTABLE_SHARE:
        predicted = f"The model expects {shares.predicted[worst]:.0%} of the target to be {quoted(fit.classes[worst])}"
        if shares.released is None:
            yield Caution(
                "class shares",
                f"{predicted}, against {known[worst]:.0%} in the sources. Totals from the target would check that.",
            )
        else:
            yield Caution("class shares", f"{predicted}, but the totals say {known[worst]:.0%}.")


def find_problems(
    classes: Array,
    reference: Reference,
    misfits: Sequence[Misfit],
    drift: Drift | None = None,
    findings: Sequence[ColumnFinding] = (),
    by_labels: bool = False,
) -> list[ModelProblem]:
    """With `by_labels`, the misfit is to labels, as groups of one."""
    problems = [ModelProblem("column", finding.text, finding.column) for finding in findings]
    if misfits:
        widest = max(misfits, key=lambda misfit: misfit.people)
        problems += _stale(classes, widest, reference, "labels" if by_labels else "totals")
    for misfit in misfits:
        problems += _unexplained_labels(misfit) if by_labels else _unexplained_totals(misfit, reference)
    if drift is not None and drift.matters:
        problems += _drifted(drift, {finding.column for finding in findings})
    return problems


def _stale(classes: Array, misfit: Misfit, reference: Reference, evidence: str) -> Iterator[ModelProblem]:
    predicted, released = (np.clip(shares, 1e-6, 1 - 1e-6) for shares in (misfit.predicted, misfit.released))
    # The fit knew its own shares only as well as its rows showed them.
    error = np.sqrt(misfit.share_error**2 + predicted * (1 - predicted) / (reference.people or np.inf))
    excess = np.abs(released - predicted) / error - ndtri(1 - FALSE_ALARMS / (2 * (len(classes) - 1)))
    excess[np.abs(logit(released) - logit(predicted)) < LEAST_SHIFT] = 0
    if excess.max() > 0:
        worst = int(np.where(excess > 0, excess.round(6) + 1e-7 * (released < 0.5), 0).argmax())
        yield ModelProblem(
            "stale",
            f"The model is stale: it expects {predicted[worst]:.1%} of these rows to be "
            f"{quoted(name_text(classes[worst]))}, but the {evidence} say {released[worst]:.1%}. Fit again on these "
            f"rows and {evidence}, with this model as the base.",
        )


def _is_too_flat(misfit: Misfit) -> bool:
    reach = stdtrit(max(misfit.groups - 2, 1), 1 - FALSE_ALARMS) * misfit.slope_error
    return bool(1 + misfit.slope + reach < LEAST_SLOPE)


def _unexplained_labels(misfit: Misfit) -> Iterator[ModelProblem]:
    if _is_too_flat(misfit):
        text = "The labels follow the model's probabilities under half as closely as it claims. Fit it again."
        yield ModelProblem("unexplained labels", text)


def _unexplained_totals(misfit: Misfit, reference: Reference) -> Iterator[ModelProblem]:
    effects = misfit.effects
    # Random groups at the fit say nothing of how far real ones differ.
    alike = [
        each.deviation
        for each in reference.effects
        if each.randomness < RANDOM_GROUPS or effects.randomness >= RANDOM_GROUPS
    ]
    usual = EFFECT_GROWTH * max(alike) + EFFECT_MARGIN if alike else ANY_EFFECT
    remedy = "Check that the totals are of these groups and classes; if so, the relation to the label has changed."
    if _is_too_flat(misfit):
        yield ModelProblem(
            "unexplained totals",
            f"The totals of {counted(misfit.groups, 'group')} do not follow the model: between groups they differ "
            f"under half as much as it predicts, or the other way. {remedy}",
        )
    elif effects.deviation**2 > usual**2 + EFFECT_ERRORS * effects.error:
        before = f", against {max(alike):.1f} at the fit" if alike else ""
        yield ModelProblem(
            "unexplained totals",
            f"The totals of {counted(misfit.groups, 'group')} differ in ways that the model cannot explain: its log "
            f"odds miss a group's by about {effects.deviation:.1f}{before}. {remedy}",
        )


def _drifted(drift: Drift, reported: set[str]) -> Iterator[ModelProblem]:
    remedy = "Check how it is recorded; if the change is real, test the model against totals or labels."
    for move in drift.moves:
        if move.matters and move.column not in reported:
            text = (
                f"The model relies on {quoted(move.column)}, which has moved: {quoted(move.feature)} is {move.change} "
                f"than at the fit, by {move.gap:.1f} standard deviations. {remedy}"
            )
            yield ModelProblem("drift", text, move.column)
    if not drift.moves[0].matters:
        yield ModelProblem("drift", f"{drift.columns:,} columns have moved since the fit, and together they matter.")


def what_it_holds(holds: Collection[str]) -> str:
    if TARGET_ROWS in holds:
        whose = "target rows and source rows" if SOURCE_ROWS in holds else "target rows"
        return f"{whose}, or near copies of them, so share it only with people who may see those rows"
    if SOURCE_ROWS in holds:
        return "source rows, or near copies of them, but no target row"
    return "no source row and no target row"
