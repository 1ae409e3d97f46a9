"""A few rows of numbers take a short cut, which must give what the long way gives."""

import numpy as np
import pandas as pd
import pytest
from clinic import patients

import afield

ROWS = patients(200)[["age", "weight", "cost"]]


@pytest.fixture(scope="module")
def model():
    return afield.fit(ROWS, patients(200)["disease"], method="source")


@pytest.mark.parametrize(
    ("change", "is_short"),
    [
        (lambda rows: rows, True),
        (lambda rows: rows.assign(weight=np.nan, cost=1e9), True),
        (lambda rows: rows.fillna(70).astype(int), True),
        (lambda rows: rows.astype(np.float32).iloc[:, ::-1].assign(other=np.float32(1)), True),
        (lambda rows: rows.rename(columns=str.upper), False),
        (lambda rows: rows.set_index("age"), False),
        (lambda rows: rows.astype({"age": str}), False),
    ],
)
def test_a_record_scores_as_it_does_in_a_table(model, change, is_short):
    rows = change(ROWS[:15])
    assert (model.encoding.transform_numbers(rows) is not None) == is_short
    np.testing.assert_array_equal(model.predict_proba(rows), model.predict_proba(rows, reading=afield.Reading()))


def test_a_code_for_unknown_is_still_a_blank():
    model = afield.fit(ROWS.fillna(999), patients(200)["disease"], method="source", unknown={"weight": [999]})
    coded, blank = (model.predict_proba(ROWS[:1].assign(weight=value)) for value in (999, np.nan))
    np.testing.assert_array_equal(coded, blank)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:1].assign(age=np.inf), "not a finite number"),
        (pd.concat([ROWS[:1], ROWS[:1][["age"]]], axis=1), "several columns named"),
        (ROWS[:1].drop(columns="cost"), "no column 'cost'"),
        (ROWS[:0], "no rows"),
    ],
)
def test_a_bad_record_is_refused(model, rows, message):
    with pytest.raises(afield.InputError, match=message):
        model.predict_proba(rows)
