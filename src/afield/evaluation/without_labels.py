"""A model's estimated scores on rows with no labels."""

from dataclasses import asdict, dataclass
from typing import Any

from afield.diagnostics.drift import Move
from afield.diagnostics.findings import ModelProblem
from afield.evaluation.with_totals import ClassShare, TotalsEvaluation
from afield.numerics.intervals import Estimate
from afield.phrases import counted
from afield.report.evaluation import moves_text, problems_text, scores_text
from afield.report.text import wrapped

WITH_TOTALS = (
    "The totals fix how many rows of each group are in each class. Which rows those are rests on the model's own "
    "ranking within each group."
)
WITHOUT_TOTALS = (
    "The model's probabilities are taken to be right on these rows: the columns may have moved, but not how they bear "
    "on the label. Only totals or labels can test that."
)


@dataclass(frozen=True, repr=False)
class EstimatedEvaluation:
    """Estimated scores with 95% intervals. One that has no meaning here, such as the AUC of one class, is None.

    Attributes
    ----------
    assumption : what the estimates rest on.
    problems : what casts doubt on the model here; empty if nothing does.
    moved : the columns that moved most from the rows of the fit; None if that cannot be told.
    totals : for each grouping, how the predicted shares miss its totals. The first one's `share_error`, `flat_error`,
        `chance_error`, `groups` and `classes` are attributes of this result too.
    """

    rows: int
    positive: Any  # the class of recall, precision and AUC; None if they are means over classes
    accuracy: Estimate
    balanced_accuracy: Estimate
    brier: Estimate
    log_loss: Estimate
    assumption: str
    problems: list[ModelProblem]
    moved: tuple[Move, ...] | None
    totals: tuple[TotalsEvaluation, ...]
    recall: Estimate | None = None
    precision: Estimate | None = None
    auc: Estimate | None = None

    @property
    def share_error(self) -> Estimate | None:
        return self.totals[0].share_error if self.totals else None

    @property
    def flat_error(self) -> float | None:
        return self.totals[0].flat_error if self.totals else None

    @property
    def chance_error(self) -> float | None:
        return self.totals[0].chance_error if self.totals else None

    @property
    def groups(self) -> int:
        return self.totals[0].groups if self.totals else 0

    @property
    def classes(self) -> tuple[ClassShare, ...]:
        return self.totals[0].classes if self.totals else ()

    def to_dict(self) -> dict[str, Any]:
        return (self.totals[0].to_dict() if self.totals else {}) | asdict(self)

    def __repr__(self) -> str:
        accuracy = self.accuracy
        opening = (
            f"The model is estimated to be right on {accuracy.value:.1%} of {counted(self.rows, 'row')}, and probably "
            f"on {accuracy.low:.1%} to {accuracy.high:.1%}. No label was read, so every score is an estimate."
        )
        parts = [
            wrapped(opening, self.assumption),
            scores_text(vars(self), "Estimate", self.positive),
            *map(str, self.totals),
            moves_text(self.moved),
            problems_text(self.problems),
        ]
        return "\n\n".join(parts)
