"""The tally estimator."""

from typing import Any, ClassVar

import numpy as np

from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.parameters import check_choice, generator
from afield.learners.source.blend import fit_source_blend
from afield.learners.tally.crossfit import check_estimator
from afield.learners.tally.with_totals import learn_with_totals
from afield.learners.tally.without_totals import learn_without_totals
from afield.learners.tally.workspace import Settings
from afield.numerics.matrices import is_sparse
from afield.problem.findings import Findings
from afield.problem.problem import Problem


class TallyClassifier(Learner):
    """Learns the target's own classifier from its rows and its groups' class totals.

    It labels each target row by a model that has not seen that row's label, corrects each group's labels to meet
    its totals, and repeats. Held-out groups then set how sure its probabilities are. With no totals it estimates
    the class shares, and self-trains only where the classes are clear. With no target it is a blend of source models.

    Parameters
    ----------
    estimator : a scikit-learn classifier that takes `sample_weight`, to cross-fit in place of ridge regression.
        Such a model cannot be saved.
    kernel : "rbf", "linear", or "auto", which is "rbf" unless the target is large and the source shows no gain from
        it. Wide sparse rows always take "linear".
    exact_kernel : use the RBF kernel itself, not random features. The model then holds target rows.
    group_effects : give each group an intercept of its own while learning. Use it when groups differ in ways that
        no feature shows, and you need to rank rows within a group. It costs accuracy otherwise.
    keep_source_rows : if False, the source's kernel models use random features, not source rows.
    random_state : the seed of the samples, the folds and the random features.
    """

    takes_remote_rows: ClassVar[bool] = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        kernel: str = "auto",
        exact_kernel: bool = False,
        group_effects: bool = False,
        keep_source_rows: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.kernel = kernel
        self.exact_kernel = exact_kernel
        self.group_effects = group_effects
        self.keep_source_rows = keep_source_rows
        self.random_state = random_state

    def _learn(self, problem: Problem) -> Learned:
        check_choice("kernel", self.kernel, ("auto", "linear", "rbf"))
        if self.estimator is not None:
            check_estimator(self.estimator)
            if self.group_effects or self.exact_kernel:
                raise InputError(
                    "group_effects and exact_kernel belong to tally's own regression, not to an estimator."
                )
        is_curved = problem.target is not None and self.kernel != "linear" and not is_sparse(problem.source)
        if self.exact_kernel and is_curved and not self.keep_source_rows:
            raise InputError("The exact kernel cannot do without copies of source rows. Allow them, or do without it.")
        settings = Settings(self.kernel, self.exact_kernel, self.keep_source_rows, self.group_effects, self.estimator)
        return learn_tally(problem, settings, generator(self.random_state))


def learn_tally(problem: Problem, settings: Settings, rng: np.random.Generator) -> Learned:
    """Learn from all that the problem knows of the target."""
    if problem.target is None:
        blend = fit_source_blend(problem, settings.keep_source_rows, rng)
        return Learned(blend.predictor, Findings(f"Nothing is known of the target. {blend.summary}"))
    if problem.groups is None:
        return learn_without_totals(problem, problem.target, settings, rng)
    return learn_with_totals(problem, problem.target, problem.groups, settings, rng)
