"""Undo-Bias (Khosla et al., ECCV 2012)."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array
from afield.learners.baselines.pooled import Labelled, PooledBaseline, against_the_rest
from afield.learners.parameters import check_number
from afield.messages import note
from afield.numerics.descent import LinearSolution, Rows, solve_descent
from afield.numerics.dual import hinge_dual
from afield.predictors.linear import Linear
from afield.problem.problem import Problem


def undo_bias(source: Labelled, C1: float, C2: float, bias_penalty: float) -> Linear:
    """Each class's w, by one block SVM that holds every row twice: in its domain's block, and in a last one for w."""
    blocks = [np.flatnonzero(source.domains == domain) for domain in np.unique(source.domains)]
    blocks.append(np.arange(len(source.labels)))
    rows, order = Rows.of([source.X[block] for block in blocks]), np.concatenate(blocks)
    sizes = np.array([len(block) for block in blocks])
    starts, is_domain = np.cumsum(sizes) - sizes, np.arange(len(blocks)) < len(blocks) - 1
    costs = np.repeat(np.where(is_domain, C2, C1), sizes) * source.weights[order]

    def solve(signs: Array) -> LinearSolution:
        # A domain that lacks one side meets every margin by its intercept alone.
        has_both = np.abs(np.add.reduceat(signs[order], starts)) < sizes
        dual = hinge_dual(signs[order], costs * np.repeat(has_both, sizes))
        blocked = replace(dual, starts=tuple(starts), shared=np.ones(len(blocks)), own=is_domain / bias_penalty)
        return solve_descent(rows, blocked)

    return against_the_rest(source, solve)


class UndoBiasSVM(PooledBaseline):
    """A linear SVM shared by all source domains, each of which also has a bias vector of its own.

    Khosla, Zhou, Malisiewicz, Efros and Torralba, "Undoing the damage of dataset bias", ECCV 2012. Domain i has the
    weights w + delta_i, and w alone predicts new rows. For each class against the rest it minimises

        |w|^2 / 2 + bias_penalty / 2 sum_i |delta_i|^2 + C1 sum hinge(w) + C2 sum hinge(w + delta_i)

    This is a reconstruction, not checked against that paper. The unpenalised intercepts, one for w and one for each
    domain, are our choice, as are the defaults.

    Parameters
    ----------
    C1, C2 : the cost of a row's hinge loss under w, and under its own domain's weights.
    bias_penalty : lambda. The higher it is, the less the domains may differ.
    preprocess : "auto" makes the features' units irrelevant; None takes X as given.
    random_state : seeds the rows held out to calibrate probabilities.
    """

    def __init__(
        self,
        C1: float = 1.0,
        C2: float = 1.0,
        bias_penalty: float = 1.0,
        preprocess: str | None = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.C1 = C1
        self.C2 = C2
        self.bias_penalty = bias_penalty
        self.preprocess = preprocess
        self.random_state = random_state

    def _check_parameters(self, problem: Problem) -> None:
        for name in ("C1", "C2", "bias_penalty"):
            check_number(name, getattr(self, name))
        if len(problem.domain_names) == 1:
            note("Undo-Bias was given one source domain, so there is no bias to undo. Name each row's domain.")

    def _fit_scores(self, source: Labelled, rng: np.random.Generator) -> Linear:
        return undo_bias(source, self.C1, self.C2, self.bias_penalty)

    def _summary(self) -> str:
        return "A linear SVM common to all source domains, with each domain's own bias set aside."
