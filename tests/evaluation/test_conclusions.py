"""The answers, on results whose accuracy is set by hand."""

import numpy as np
import pytest

from afield.evaluation.comparison.conclusions import Conclusions, Result
from afield.evaluation.comparison.plan import FLOOR, NOTHING, SHIFT, Setting, Trial
from afield.evaluation.metrics import Predictions


def result(trial, accuracy, rows=1000, squared_error=0.4, errors=None):
    """Three domains, in each of which the first rows are right."""
    truth, predictions = np.arange(rows) % 2, {}
    for name, share in zip("abc", np.broadcast_to(accuracy, 3), strict=True):
        predicted = np.where(np.arange(rows) < round(share * rows), truth, 1 - truth)
        predictions[name] = Predictions(truth, predicted, np.abs(np.eye(2)[truth] - (squared_error / 2) ** 0.5))
    return Result(trial, predictions, dict.fromkeys(predictions, 0.0), errors or {})


def totals(size, epsilon=None, method="auto"):
    return Trial(method, Setting("totals", size, epsilon))


@pytest.mark.parametrize(
    ("auto", "other", "rows", "expected"),
    [
        (
            0.80,
            0.90,
            1000,
            "use other: 90.0%, ahead of the sources alone on 3 of 3 targets. The default, auto, gave 80",
        ),
        (0.80, 0.803, 1000, "keep the default, auto: 80.0%"),
        (0.75, 0.75, 20, "no clear gain"),  # one row a domain
        ([0.99, 0.69, 0.69], 0.7, 1000, "no clear gain"),  # on one domain only
        (0.60, 0.60, 1000, "use source: auto fell to 60.0%"),
    ],
)
def test_which_method(auto, other, rows, expected):
    trials = {FLOOR: 0.7, Trial("auto", NOTHING): auto, Trial("other", NOTHING): other}
    found = Conclusions([result(trial, accuracy, rows) for trial, accuracy in trials.items()], "accuracy")
    assert expected in found.which_method()[1]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ((0.9, 0.8, 0.75), "ask for about 10 rows"),
        ((0.9, 0.88, 0.75), "about 30 rows are fine enough"),
        ((0.9, 0.9, 0.89), "about 100 rows are fine enough"),
    ],
)
def test_the_coarsest_groups_that_keep_most_of_the_gain_are_advised(scores, expected):
    results = [result(FLOOR, 0.7), *map(result, map(totals, (10, 30, 100)), scores), result(totals(10, 1.0), 0.701)]
    verdict, advice, noisy, _ = Conclusions(results, "accuracy").whether_totals()
    assert verdict.startswith("Yes: exact totals for groups of 10 gave 90.0% with auto, against 70.0%")
    assert expected in advice
    assert "epsilon 1, groups of 10 gave 70.1%, which is no clear gain" in noisy


def test_totals_must_beat_the_best_method_without_them_and_a_failed_method_is_never_chosen():
    results = [
        result(FLOOR, 0.7),
        result(Trial("other", NOTHING), 0.85),
        result(totals(10), 0.85, squared_error=0.3),
        result(totals(10, method="fragile"), 0.99, errors={"d": "broke"}),
    ]
    verdict, _ = Conclusions(results, "accuracy").whether_totals()
    assert verdict.startswith("Not clearly: at best, exact totals for groups of 10 gave 85.0% with auto")
    assert verdict.endswith("fell from 0.400 to 0.300.")


@pytest.mark.parametrize(("real", "verdict"), [(0.6, "no"), (0.701, "unclear"), (0.8, "yes")])
def test_real_groups_decide_whether_totals_help_however_well_simulated_ones_do(real, verdict):
    results = [result(FLOOR, 0.7), result(totals(10), 0.95), result(totals(None), real)]
    found = Conclusions([*results, result(totals(None, method=SHIFT), 0.9)], "accuracy")
    assert found.verdict() == verdict
    assert found.with_totals() == totals(None)


def test_of_log_losses_the_least_is_best():
    errors = {FLOOR: 0.4, Trial("auto", NOTHING): 0.45, Trial("other", NOTHING): 0.2}
    found = Conclusions([result(trial, 0.7, squared_error=error) for trial, error in errors.items()], "log_loss")
    assert found.chosen("nothing") == "other"
