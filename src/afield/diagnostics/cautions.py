"""What a reader of a model should be wary of."""

from collections.abc import Iterator

import numpy as np

from afield.diagnostics.records import MIN_ROWS, Diagnostics
from afield.phrases import counted, quoted

# A distance below this, in standard deviations, is too small to remark on.
NOTABLE_DISTANCE = 0.15
NOTABLE_SHARE = 0.1
FEW_ROWS = 20


def cautions(fit: Diagnostics) -> Iterator[str]:
    yield from (message.text for message in fit.messages if message.is_warning)
    yield _what_was_not_measured(fit)
    yield from _about_distance(fit)
    yield from _about_totals(fit)
    if fit.shares.source is None:
        return
    rows = fit.shares.source * fit.source_rows
    scarce = [name for name, count in zip(fit.classes, rows.round(), strict=True) if count < FEW_ROWS]
    if scarce:
        yield f"The sources have fewer than {FEW_ROWS} rows of {quoted(*scarce)}, which is little to learn from."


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
    return f"Nothing here measures accuracy on the target's own rows. {remedy}"


def _about_distance(fit: Diagnostics) -> Iterator[str]:
    distance, others = fit.sources.pooled_to_target, fit.sources.to_others
    if distance is not None and others is not None and distance > max(NOTABLE_DISTANCE, 1.2 * others.max()):
        yield (
            f"The target is further from the sources ({distance:.2f} standard deviations) than any source is from the "
            f"rest (at most {others.max():.2f}). Accuracy measured on the sources may not carry over."
        )


def _about_totals(fit: Diagnostics) -> Iterator[str]:
    shares, held_out = fit.shares, fit.held_out
    if fit.inexact_totals:
        yield "Some totals are noisy or suppressed, so released shares are approximate."
    if held_out is not None and held_out.pools >= 5 and held_out.error > 1.1 * held_out.flat_error:
        yield "On held-out groups, the model predicted the totals worse than one overall share would have."
    known = shares.source if shares.released is None else shares.released
    if shares.predicted is None or known is None:
        return
    worst = int(np.abs(shares.predicted - known).round(6).argmax())
    if abs(shares.predicted[worst] - known[worst]) > NOTABLE_SHARE:
        predicted = f"The model expects {shares.predicted[worst]:.0%} of the target to be {quoted(fit.classes[worst])}"
        if shares.released is None:
            yield f"{predicted}, against {known[worst]:.0%} in the sources. Totals from the target would check that."
        else:
            yield f"{predicted}, but the totals say {known[worst]:.0%}."
