"""Refusing a fit inside a scikit-learn wrapper that would learn from the target's masks."""

import inspect
import traceback

from afield.errors import InputError

# Voting, bagging, stacking and calibration pass `sample_domain` on, but read every row's label themselves.
WRAPPERS = ("sklearn.ensemble", "sklearn.calibration", "sklearn.multiclass")


def refuse_wrappers(name: str) -> None:
    """Call this when there are target rows. Wrappers recode `y`, so only the call stack shows them, in a worker too."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(WRAPPERS):
            raise InputError(
                f"{name} is inside an estimator of {module}, which reads a label on every row, and so would take "
                f"the target's unlabelled rows for a class. Fit {name} on its own, or leave out the target's rows."
            )
