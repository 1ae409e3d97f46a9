"""Target rows so few that weights learnt from them would be unreliable, and near copies of them."""

import numpy as np

from afield.arrays import Matrix
from afield.learners.base import Learned
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.learners.source.blend import fit_source_blend
from afield.learners.tally.twins import find_twins
from afield.learners.tally.workspace import Settings
from afield.messages import warn
from afield.predictors.blend import blended
from afield.problem.findings import Findings
from afield.problem.groups import Groups
from afield.problem.problem import Problem


def are_too_few(rows: Matrix) -> bool:
    """Copies of one row teach no more than that row does."""
    return rows.shape[0] < FEWEST_TARGET_ROWS or not find_twins(rows).any()


def learn_shares_only(problem: Problem, groups: Groups, settings: Settings, rng: np.random.Generator) -> Learned:
    """The source's model, shifted part of the way to the totals' class shares. It reads no target row."""
    blend, prior = fit_source_blend(problem, settings.keep_source_rows, rng), problem.source_shares
    rows = groups.sizes.sum()
    shares = prior + (groups.overall_shares(prior) - prior) * rows / (rows + FEWEST_TARGET_ROWS)
    # The source's model cannot recognise a class that it never saw, whatever its share.
    offset = np.log(np.divide(shares, prior, out=np.ones(len(prior)), where=prior > 0))
    reason = f"The totals cover under {FEWEST_TARGET_ROWS} rows, or equal ones, so they only shift the class shares."
    warn(f"{reason} More rows would teach more.")
    return Learned(blended([blend.predictor], [1], offset), Findings(f"{reason} {blend.summary}"))
