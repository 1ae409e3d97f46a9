"""Undo-Bias (Khosla et al., ECCV 2012)."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array
from afield.learners.baselines.base import LabelledRows, LinearBaseline, against_the_rest
from afield.learners.parameters import check_number
from afield.messages import note
from afield.numerics.descent import LinearSolution, PackedRows, solve_descent
from afield.numerics.dual import hinge_dual
from afield.predictors.linear import Linear
from afield.problem.problem import Problem


def undo_bias(source: LabelledRows, C1: float, C2: float, bias_penalty: float) -> Linear:
    """Each class's w, by one block SVM that holds every row twice: in its domain's block, and in a last one for w."""
    blocks = [np.flatnonzero(source.domains == domain) for domain in np.unique(source.domains)]
    blocks.append(np.arange(len(source.labels)))
    rows = PackedRows.of([source.X[block] for block in blocks])
    order = np.concatenate(blocks)
    sizes = np.array([len(block) for block in blocks])
    starts = np.cumsum(sizes) - sizes
    is_domain = np.arange(len(blocks)) < len(blocks) - 1
    costs = np.repeat(np.where(is_domain, C2, C1), sizes) * source.weights[order]

    def solve(signs: Array) -> LinearSolution:
        # A domain that lacks one side meets every margin by its intercept alone.
        has_both = np.abs(np.add.reduceat(signs[order], starts)) < sizes
        dual = hinge_dual(signs[order], costs * np.repeat(has_both, sizes))
        blocked = replace(dual, starts=tuple(starts), shared=np.ones(len(blocks)), own=is_domain / bias_penalty)
        return solve_descent(rows, blocked)

    return against_the_rest(source, solve)


class UndoBiasSVM(LinearBaseline):
    """Undo-Bias: a linear SVM shared by all source domains, each of which also has a bias vector of its own.

    Domain i has the weights w + delta_i, and w alone predicts new rows. For each class it minimises::

        |w|^2 / 2 + bias_penalty / 2 sum_i |delta_i|^2 + C1 sum hinge(w) + C2 sum hinge(w + delta_i)

    This is a reconstruction, not checked against the paper. The unpenalised intercepts, one for w and one for each
    domain, are our choice, as are the defaults.

    Parameters
    ----------
    C1 : float, default=1
        The cost of a row's hinge loss under w.
    C2 : float, default=1
        The cost of its hinge loss under its own domain's weights.
    bias_penalty : float, default=1
        The paper's lambda. The higher it is, the less the domains may differ.
    preprocess : "auto" or None, default="auto"
        "auto" makes the features' units irrelevant; None takes X as given.
    random_state : int or None, default=0
        Seeds the rows held out to calibrate probabilities.

    Notes
    -----
    Classes are fitted one against the rest. Probabilities are a softmax whose slope is fitted on a quarter of up to
    3,000 rows, after a fit on the rest.

    References
    ----------
    Khosla, Zhou, Malisiewicz, Efros and Torralba, "Undoing the damage of dataset bias", ECCV 2012.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import UndoBiasSVM
    >>> y = np.arange(120) % 2
    >>> site = np.arange(120) // 60
    >>> X = np.random.default_rng(0).normal(size=(120, 2)) + 8 * np.column_stack([y, site])
    >>> model = UndoBiasSVM().fit(X, y, sample_domain=site)
    >>> model.score(X, y) > 0.95
    True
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

    def _fit_scores(self, source: LabelledRows, rng: np.random.Generator) -> Linear:
        return undo_bias(source, self.C1, self.C2, self.bias_penalty)

    def _summary(self) -> str:
        return "A linear SVM common to all source domains, with each domain's own bias set aside."
