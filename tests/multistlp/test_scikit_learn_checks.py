"""scikit-learn's checks give no target, so each estimator is given its source rows as one."""

from dataclasses import replace

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from afield import MultiSourceTransferSVM
from afield.baselines import ARTL, GroupTransferNB, GroupTransferSVM, InverseCalibrationSVM, SelectiveTransferSVM
from afield.totals.groups import Groups


class OwnTarget:
    def fit_problem(self, problem):
        index = np.argsort(np.argsort(problem.labels, kind="stable")) // 3
        counts = np.zeros((index.max() + 1, len(problem.classes)))
        np.add.at(counts, (index, problem.labels), 1)
        groups = Groups(tuple(range(len(counts))), index, counts, 0 * counts)
        labels = problem.labels if isinstance(self, SelectiveTransferSVM) else None
        return super().fit_problem(replace(problem, target=problem.source, groups=groups, target_labels=labels))


class CheckedMultiSTLP(OwnTarget, MultiSourceTransferSVM): ...


class CheckedInverseCalibration(OwnTarget, InverseCalibrationSVM): ...


class CheckedGroupTransfer(OwnTarget, GroupTransferSVM): ...


class CheckedSelectiveTransfer(OwnTarget, SelectiveTransferSVM): ...


class CheckedARTL(OwnTarget, ARTL): ...


class CheckedNaiveBayes(OwnTarget, GroupTransferNB): ...


def expected_failures(_):
    reason = "Repeating a row repeats it in the target too, and changes the scaling and the held-out rows."
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks([kind() for kind in OwnTarget.__subclasses__()], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    if isinstance(estimator, GroupTransferNB) and check.func.__name__ == "check_decision_proba_consistency":
        # This one check ignores the tag that asks for features of 0 or more.
        estimator = make_pipeline(FunctionTransformer(np.abs), estimator)
    check(estimator)
