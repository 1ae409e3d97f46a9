"""How each score is named and written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoreStyle:
    name: str  # inside a sentence
    form: str

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def text(self, value: float | None) -> str:
        return "-" if value is None or value != value else format(value, self.form)


SCORES = {
    "accuracy": ScoreStyle("accuracy", ".1%"),
    "balanced_accuracy": ScoreStyle("balanced accuracy", ".1%"),
    "recall": ScoreStyle("recall", ".1%"),
    "precision": ScoreStyle("precision", ".1%"),
    "auc": ScoreStyle("AUC", ".3f"),
    "average_precision": ScoreStyle("average precision", ".3f"),
    "brier": ScoreStyle("Brier score", ".3f"),
    "log_loss": ScoreStyle("log loss", ".3f"),
    "skill": ScoreStyle("skill", ".1%"),
}
