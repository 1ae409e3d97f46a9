"""How to mix tally with its partner, and how sure to be, judged by the totals of groups that neither saw."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from afield.arrays import Array
from afield.learners.calibration import spread
from afield.numerics.counts import count_log_likelihood, share_offset
from afield.numerics.matrices import group_sums, log_softmax
from afield.problem.groups import Groups

# The logits' spread is tried at these multiples of the expected one, on a log scale.
LOG_FACTORS = np.log(2) * np.arange(-2.5, 2.1, 0.5)
LOG_FACTOR_DEVIATION = 0.5
PARTNER_SHARES = np.linspace(0, 1, 5)
PARTNER_SHARE_DEVIATION = 0.2
SURPRISE = 0.003  # the prior weight that any share keeps
LEAST_PARTNER_SHARE = 0.03
# A group's logits are all off by about this much, for reasons that no feature shows.
GROUP_EFFECT = 0.25
# At this clarity, self-training and the partner are expected to be equally good.
EVEN_CLARITY = 1.3
# Labels that neighbours share less than this follow no clusters, and self-training has only drifted.
AGREEMENT_RANGE = (0.25, 0.5)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores of some rows by models that did not see their groups' totals."""

    rows: Array  # their positions, ascending
    groups: Groups
    shares: Array
    tally: Array  # (rows, k), at spread 1
    partner: Array

    def logits(self, partner_share: float, size: float) -> Array:
        return as_logits((1 - partner_share) * self.tally + partner_share * self.partner, size, self.shares)

    def log_likelihood(self, partner_share: float, size: float) -> float:
        log_proba = log_softmax(self.logits(partner_share, size))
        groups, proba = self.groups, np.exp(log_proba)
        by_group_effect = GROUP_EFFECT * group_sums(proba * (1 - proba), groups.index, len(groups.counts))
        return count_log_likelihood(log_proba, groups.index, groups.counts, groups.variance + by_group_effect**2)


@dataclass(frozen=True)
class Judgement:
    partner_share: float
    spread: float  # of well-calibrated logits
    evidence: float = 0.0  # the log probability of the held-out totals, up to a constant


def as_logits(scores: Array, size: float, shares: Array) -> Array:
    """Scores at this spread, shifted so that their probabilities average to `shares`."""
    logits = scores * (size / spread(scores))
    return logits + share_offset(logits, shares)


def expected_spread(clarity: float) -> float:
    """The clearer the source, the more of that clarity a new domain is expected to lose."""
    return clarity / (1 + clarity / 8)


def expect(clarity: float, rows_per_class: float, agreement: float | None) -> Judgement:
    """Before any held-out totals: self-training needs clear classes, some rows of each, and clusters to follow.

    `agreement` is that of its labels between neighbouring rows, if known.
    """
    trust = (1 - 1 / (1 + (clarity / EVEN_CLARITY) ** 3)) * (1 - 5 / (10 + rows_per_class))
    if agreement is not None:
        trust *= np.interp(agreement, AGREEMENT_RANGE, (0.2, 1))
    return Judgement(1 - trust, expected_spread(clarity))


def judge(held: HeldOut, expected: Judgement, has_partner: bool = True) -> Judgement:
    """The posterior means of the partner's share and of the log spread, with priors round what was expected."""
    shares, sizes = PARTNER_SHARES if has_partner else np.zeros(1), expected.spread * np.exp(LOG_FACTORS)
    share_prior = np.log(np.exp(-(((shares - expected.partner_share) / PARTNER_SHARE_DEVIATION) ** 2) / 2) + SURPRISE)
    log_weights = (share_prior - logsumexp(share_prior))[:, None] - (LOG_FACTORS / LOG_FACTOR_DEVIATION) ** 2 / 2
    log_weights += [[held.log_likelihood(share, size) for size in sizes] for share in shares]
    evidence = float(logsumexp(log_weights))
    weights = np.exp(log_weights - evidence)
    return Judgement(float(weights.sum(axis=1) @ shares), float(np.exp(weights.sum(axis=0) @ np.log(sizes))), evidence)


def mixing_weights(tally: Array, partner: Array, judgement: Judgement) -> Array:
    """The two scores' weights in logits with the judged mix and spread. A partner that barely counts is left out."""
    share = judgement.partner_share if judgement.partner_share >= LEAST_PARTNER_SHARE else 0.0
    weights = np.array([(1 - share) / spread(tally), share / spread(partner)])
    return weights * judgement.spread / spread(weights[0] * tally + weights[1] * partner)
