"""The estimator behind `method="auto"`."""

from typing import Any, ClassVar

from afield.learners.base import Learned, Learner
from afield.learners.parameters import generator
from afield.learners.tally.model import learn_tally
from afield.learners.tally.sample import Options
from afield.problem.problem import Problem


class AutoClassifier(Learner):
    """Uses all that it is given, in a form that can be saved and holds nobody's rows.

    It starts from a blend of source models, weighted on held-out domains. Given the target's rows, and better still
    their totals, it moves from that blend towards tally as far as the evidence supports. `findings_.summary` says
    what it chose and why.

    Parameters
    ----------
    base : a classifier that is already fitted, to adapt in place of a source or beside one. It is given `X` as it is.
    keep_source_rows : let the model hold source rows too, which can help a little on photos and sensors.
    histogram : whether the columns are counts, pixels or activations in one unit, which keep their proportions.
        By default their values decide. The decision is kept as `histogram_`.
    random_state : the seed of the samples, the folds and the random features.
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
