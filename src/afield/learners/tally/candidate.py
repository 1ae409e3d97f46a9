"""One way to learn from the totals, with the source or without: run on all groups, or with folds of them held out."""

from dataclasses import dataclass, field, replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.parallel import in_parallel
from afield.learners.tally.evidence import HeldOut, as_logits
from afield.learners.tally.forms import Form
from afield.learners.tally.group_means import GroupMeans, fit_group_means
from afield.learners.tally.neighbours import Neighbours
from afield.learners.tally.rounds import Labeller, self_train
from afield.learners.tally.subsets import groups_of
from afield.problem.groups import Groups

FOLDS = 5
ENOUGH_HELD_OUT_ROWS = 800
MOST_HELD_OUT_ROWS = 2000
PLENTIFUL_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Run:
    labels: Array  # (active rows, k)
    scores: Array  # (n, k): tally's, none resting on the row's own label
    partner: GroupMeans
    partner_scores: Array


@dataclass(frozen=True, eq=False)
class Candidate:
    form: Form
    rows: Matrix  # scaled
    reference: Array  # the source model's scores at spread 1, or zeros
    groups: Groups
    source_shares: Array
    clarity: float
    neighbours: Neighbours | None
    group_effects: bool
    _runs: list[Run] = field(default_factory=list, init=False)

    @property
    def is_plentiful(self) -> bool:
        """Whether there are so many rows that one fold more or less makes no difference."""
        return len(self.reference) > PLENTIFUL_ROWS

    def run_on_all(self, folds: list[Array]) -> Run:
        if self.is_plentiful and len(folds) == 1 and FOLDS * len(folds[0]) < 1.5 * len(self.reference):
            run, shares = self._runs_without(folds)[0], self.groups.overall_shares(self.source_shares)
            return replace(run, labels=Labeller(self.groups, shares)(run.scores))
        return self._runs_without([*folds, np.arange(0)])[-1]

    def hold_out(self, folds: list[Array]) -> HeldOut:
        """Refit from the start without each fold: its totals would otherwise have shaped the others' labels."""
        shares = self.groups.overall_shares(self.source_shares)
        parts = [
            [as_logits(scores, 2, shares)[held] / 2 for scores in (run.scores, run.partner_scores)]
            for held, run in zip(folds, self._runs_without(folds), strict=True)
        ]
        rows = np.concatenate(folds)
        order = np.argsort(rows)
        tally, partner = np.concatenate(parts, axis=1)[:, order]
        groups = groups_of(self.groups, rows[order])[0]
        return HeldOut(rows[order], groups, groups.overall_shares(self.source_shares), tally, partner)

    def _runs_without(self, folds: list[Array]) -> list[Run]:
        """Each call's folds must begin as the last one's did, as their runs are kept."""
        if new := folds[len(self._runs) :]:
            everything = np.arange(len(self.reference))
            self._runs.extend(in_parallel(self._run, [np.delete(everything, held) for held in new], "Tally", n_jobs=-1))
        return self._runs[: len(folds)]

    def _run(self, active: Array) -> Run:
        groups = groups_of(self.groups, active)[0]
        shares = groups.overall_shares(self.source_shares)
        partner = fit_group_means(self.rows[active], self.reference[active], groups, shares, self.clarity)
        partner_scores = partner.logits(self.rows, self.reference)
        # Differences between groups' means are the very thing that group effects make misleading.
        start = self.reference if self.group_effects else partner_scores
        labels, scores = self_train(self.form, self.neighbours, active, Labeller(groups, shares), start)
        return Run(labels, scores, partner, partner_scores)


def fold_groups(groups: Groups, most_folds: int, rng: np.random.Generator) -> list[Array]:
    """The rows of just enough folds of whole groups. A single group cannot be held out."""
    sizes = groups.sizes
    if len(sizes) < 2:
        return []
    count = min(len(sizes), max(FOLDS, sizes.sum() // MOST_HELD_OUT_ROWS))
    fold = (rng.permutation(len(sizes)) % count)[groups.index]
    needed = np.searchsorted(np.cumsum(np.bincount(fold)), ENOUGH_HELD_OUT_ROWS) + 1
    return [np.flatnonzero(fold == number) for number in range(min(needed, count, most_folds))]
