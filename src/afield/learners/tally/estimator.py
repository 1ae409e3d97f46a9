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
    estimator : classifier, optional
        A scikit-learn classifier that takes `sample_weight`. It is the base, and is cross-fitted in place of ridge
        regression. Such a model cannot be saved.
    base : classifier, optional
        One that is already fitted, to adapt in place of a source or beside one. It is given `X` as it is.
    kernel : {"auto", "linear", "rbf"}, default="auto"
        That of self-training. "auto" is "rbf" where the source shows a gain from more than a linear model. Wide
        sparse rows always take "linear".
    exact_kernel : bool, default=False
        Use the RBF kernel itself, not random features. The model then holds target rows.
    group_effects : bool, default=True
        Allow that groups differ in ways that no feature shows. If False, all their differences are put down to the
        features, as is right only where the groups were drawn at random or by the features alone.
    keep_source_rows : bool, default=False
        Let the source's kernel models hold source rows, in place of means of ten people or more. That can help a
        little on photos and sensors.
    histogram : bool, optional
        Whether the columns are counts, pixels or activations in one unit, which keep their proportions. By default
        they are if there are 32 or more, none negative and all of a similar size.
    random_state : int or None, default=0
        The seed of the samples, the folds, the trees and the random features.

    Attributes
    ----------
    findings_ : Findings
        Its `summary` says what was fitted and why. Its `adaptation` says how far each step moved the model.
    histogram_ : bool
        Whether the rows were taken for a histogram.

    Notes
    -----
    **The source's blend** is weighted on three folds that hold out whole domains. With one domain, or domains so
    unlike that nothing carries over, regions of the features stand in. The held-out rows count as only 100, because
    the next domain will differ again. A blank is neutral in a column whose blanks the source has hardly seen, or has
    seen only in some domains.

    **Labels.** The regression needs labels of 20 people or more. A model of the labels alone is stacked in past 200
    labels, or with no base past 20. A labelled row is taken out of its group's totals, and is one observation
    whatever its weight.

    **Cases.** Noisy or suppressed counts are met only as far as their variance allows, and none is clipped. With
    under 20 target people, or equal rows, totals and labels only shift the class shares, with a warning, so that no
    such row shapes the weights. Rows with no group are scored but not learnt from, and totals move them only as far
    as they resemble the grouped rows. A weighted row is learnt from once for each person. A class that the source
    lacks is learnt from the totals or the labels, and one that the target lacks is not predicted.

    **Samples.** The blend learns from at most 40,000 source rows of a table, and else 8,000; its logistic regression
    learns from all. Where rows that are no table have exact totals for 8,000 random groups or more, the source only
    gives a start, from 3,000 rows. With totals or labels the target's sample has 100,000 people, or fewer for many
    columns or classes, down to 10,000, and small groups are kept whole. For a kernel or an `estimator` it has 10,000,
    so a larger target gets a kernel only if that cuts the source's log loss by a tenth. For the exact kernel it has
    4,000, and with no totals or labels 3,000.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> X = np.random.default_rng(0).normal(size=(800, 2))
    >>> in_target = np.arange(800) >= 400
    >>> truth = (X[:, 0] + 2 * in_target * X[:, 1] > 0).astype(int)  # the target's rule differs
    >>> group = np.arange(800) // 10
    >>> totals = pd.crosstab(group[in_target], truth[in_target])
    >>> y = np.where(in_target, -1, truth)
    >>> model = TallyClassifier().fit(X, y, np.where(in_target, -1, 0), group, totals)
    >>> model.score(X[in_target], truth[in_target]) > 0.85
    True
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
