"""The estimator behind `method="auto"`."""

from typing import Any, ClassVar

from afield.learners.base import Learned, Learner
from afield.learners.parameters import generator
from afield.learners.tally.model import learn_tally
from afield.learners.tally.sample import Options
from afield.problem.problem import Problem


class AutoClassifier(Learner):
    """Uses all that it is given, in a form that can be saved and holds nobody's rows.

    It is `TallyClassifier` without the options that would keep a model from being saved or shared. It starts from a
    blend of source models, weighted on held-out domains. Given the target's rows, and better still their totals, it
    moves from that blend as far as the evidence supports.

    Parameters
    ----------
    base : classifier, optional
        One that is already fitted, to adapt in place of a source or beside one. It is given `X` as it is.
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

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> AutoClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    takes_remote_rows: ClassVar[bool] = True
    takes_all_knowledge: ClassVar[bool] = True

    def __init__(
        self,
        *,
        base: Any = None,
        keep_source_rows: bool = False,
        histogram: bool | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.base = base
        self.keep_source_rows = keep_source_rows
        self.histogram = histogram
        self.random_state = random_state

    def _learn(self, problem: Problem) -> Learned:
        return learn_tally(problem, Options(keep_source_rows=self.keep_source_rows), generator(self.random_state))
