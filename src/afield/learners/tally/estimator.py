"""The tally estimator."""

from typing import Any, ClassVar

from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.parameters import check_choice, generator
from afield.learners.tally.model import learn_tally
from afield.learners.tally.sample import Options
from afield.learners.tally.steps import check_estimator
from afield.problem.problem import Problem


class TallyClassifier(Learner):
    """Learns the target's own classifier from its rows and its groups' class totals.

    It starts from a blend of source models, the base, and corrects it only as far as the totals can tell a feature's
    effect from a group's own. With no totals it follows the class shares, and self-trains where the classes are
    clear. With no target it is the base.

    Parameters
    ----------
    estimator : a scikit-learn classifier that takes `sample_weight`. It is the base, and is cross-fitted in place of
        ridge regression. Such a model cannot be saved.
    base : a classifier that is already fitted, to adapt in place of a source or beside one. It is given `X` as it is.
    kernel : that of self-training: "rbf", "linear", or "auto", which is "rbf" where the source shows a gain from
        more than a linear model. Wide sparse rows always take "linear".
    exact_kernel : use the RBF kernel itself, not random features. The model then holds target rows.
    group_effects : allow that groups differ in ways that no feature shows. If False, all their differences are put
        down to the features, as is right only where the groups were drawn at random or by the features alone.
    keep_source_rows : let the source's kernel models hold source rows, in place of means of ten rows or more.
    histogram : whether the columns are counts, pixels or activations in one unit, which keep their proportions.
        By default their values decide. The decision is kept as `histogram_`.
    random_state : the seed of the samples, the folds, the trees and the random features.
    """

    takes_remote_rows: ClassVar[bool] = True
    takes_all_knowledge: ClassVar[bool] = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        base: Any = None,
        kernel: str = "auto",
        exact_kernel: bool = False,
        group_effects: bool = True,
        keep_source_rows: bool = False,
        histogram: bool | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.base = base
        self.kernel = kernel
        self.exact_kernel = exact_kernel
        self.group_effects = group_effects
        self.keep_source_rows = keep_source_rows
        self.histogram = histogram
        self.random_state = random_state

    def _learn(self, problem: Problem) -> Learned:
        check_choice("kernel", self.kernel, ("auto", "linear", "rbf"))
        if self.estimator is not None:
            check_estimator(self.estimator)
            if self.exact_kernel:
                raise InputError("exact_kernel belongs to tally's own regression, not to an estimator.")
        options = Options(self.estimator, self.kernel, self.exact_kernel, self.group_effects, self.keep_source_rows)
        return learn_tally(problem, options, generator(self.random_state))
