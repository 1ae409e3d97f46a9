"""What a learner found out on the way, for the user to read."""

from dataclasses import dataclass, field

from afield.arrays import Array
from afield.predictors.base import Predictor

STEPS = {
    "shift": "a shift in the class shares",
    "recalibration": "recalibration",
    "regression": "regression",
    "labels": "a model of the labelled rows",
    "self-training": "self-training",
    "group effects": "what the features predict of the groups' effects",
}
LEAST_MOVE = 0.0005


@dataclass(frozen=True, eq=False)
class LatentDomains:
    """The structure among one class's exemplars."""

    label: int  # the class's position
    rows: Array  # (n,) the exemplars' positions among the source rows
    likelihoods: Array  # (n, n): entry i, j is exemplar j's probability for row i
    domains: Array  # (n,) each exemplar's latent domain, from 0


@dataclass(frozen=True, eq=False)
class Adaptation:
    """How far tally moved from its base, and on what evidence.

    A distance is the share of a row's probability that went to other classes, on average over the rows learnt from.
    """

    members: dict[str, float]  # the base's models, and each one's share of its logits; none if it is flat
    rows: int = 0  # of the target, that were learnt from
    groups: int = 0  # that have totals
    labelled: int = 0  # of the target's rows
    moved: float = 0.0  # the distance from the base to the model
    changed: float = 0.0  # the share of rows whose likeliest class is another
    moves: dict[str, float] = field(default_factory=dict)  # each step's distance
    chance_share: float | None = None  # how much of the spread of the groups' features chance would give
    effect_deviation: float | None = None  # of the groups' own effects on the log odds

    @property
    def summary(self) -> str:
        members = [f"{name} ({share:.0%})" for name, share in self.members.items()]
        base = f"The base is {_listed(members if len(members) > 1 else list(self.members))}."
        base = base if members else "There was no source and no base, so the fit began from equal class shares."
        totals = f"the totals of {self.groups:,} group{'s' * (self.groups != 1)}" * bool(self.groups)
        known = _listed([totals, f"{self.labelled:,} label{'s' * (self.labelled != 1)}" * bool(self.labelled)])
        if not self.rows:
            return f"{base} It was only shifted towards {known}." if known else f"{base} It was not adapted."
        evidence = f"{known} ({self.rows:,} rows)" if known else f"{self.rows:,} unlabelled rows"
        steps = [f"{STEPS[step]} ({100 * move:.1f})" for step, move in self.moves.items() if move >= LEAST_MOVE]
        if not steps:
            return f"{base} It stands, as {evidence} moved it by under {100 * LEAST_MOVE} points of probability."
        # A flat base predicts nothing that could change.
        changed = f", and changed {self.changed:.0%} of its predictions" if self.members else ""
        return (
            f"{base} From {evidence}, the model moved by {100 * self.moved:.1f} points of probability a row{changed}. "
            f"The steps were {_listed(steps)}.{self._on_groups()}"
        )

    def _on_groups(self) -> str:
        if self.chance_share is None or self.effect_deviation is None:
            return ""
        return (
            f" Chance accounts for {self.chance_share:.0%} of how the groups' features differ, and their own effects "
            f"on the log odds have a deviation of {self.effect_deviation:.1f}."
        )


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


@dataclass(frozen=True, eq=False)
class Findings:
    """Kept in memory only: a report takes aggregates of it."""

    summary: str  # what was fitted and why, in a sentence for an analyst
    source_weights: Array | None = None  # (domains,) summing to 1
    held_out_counts: Array | None = None  # (G, k) predicted for each group by a fit that did not see its totals
    latent_domains: tuple[LatentDomains, ...] = ()
    adaptation: Adaptation | None = None  # from tally
    base: Predictor | None = None  # the model before it was adapted
