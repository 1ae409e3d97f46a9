"""Self-training in which no row's label confirms itself, and each group keeps to its totals."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from afield.arrays import Array
from afield.learners.calibration import spread
from afield.learners.tally.forms import Form
from afield.learners.tally.neighbours import Neighbours
from afield.numerics.counts import CountMatcher, share_offset
from afield.numerics.matrices import doubly_centred
from afield.problem.groups import Groups

SHARPNESS = 3.0
# Sharpened scores are too sure of themselves, so noisy counts get more say than their variance gives them.
NOISE_DISCOUNT = 4.0


class Labeller:
    """Turns scores into soft labels that meet the groups' totals, whose overall class shares are `shares`."""

    def __init__(self, groups: Groups, shares: Array) -> None:
        self._matcher = CountMatcher(groups.index, groups.counts, groups.variance / NOISE_DISCOUNT)
        self._shares, self._sweeps = shares, 25

    def __call__(self, scores: Array) -> Array:
        logits = scores * (SHARPNESS / spread(scores))
        if self._matcher.variance is not None:  # noisy groups are drawn towards the overall shares
            logits = logits + share_offset(logits, self._shares)
        labels = self._matcher.match(logits, self._sweeps)
        self._sweeps = 6
        return labels


def self_train(
    form: Form, neighbours: Neighbours | None, active: Array, label: Callable[[Array], Array], start: Array
) -> tuple[Array, Array]:
    """The active rows' soft labels, and the form's held-out scores of all rows. `start` is scores of all rows."""
    smooth, labels = form.smoother(active), label(start[active])
    for _ in range(form.rounds):
        scores = _with_neighbours(smooth(labels), neighbours, labels, active)
        labels = (labels + label(scores[active])) / 2
    return labels, smooth(labels)


def _with_neighbours(scores: Array, neighbours: Neighbours | None, labels: Array, active: Array) -> Array:
    """Mix in the neighbours' labels as far as they explain what the scores do not."""
    if neighbours is None:
        return scores
    votes = neighbours.mean_labels(labels, active)
    columns = np.column_stack([doubly_centred(part[active]).ravel() for part in (scores, votes)])
    weights = nnls(columns, doubly_centred(labels).ravel())[0]
    return weights[0] * scores + weights[1] * votes if weights.any() else scores
