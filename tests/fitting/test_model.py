import numpy as np
import pandas as pd
import pytest
from clinic import patients, ward_totals

import afield

ROWS = patients(80, seed=1)


@pytest.fixture(scope="module")
def model():
    return afield.fit(patients(), "disease", ignore="ward", method="source")


def test_new_totals_sharpen_without_a_refit(model):
    totals = ward_totals(ROWS)
    proba = model.predict_proba(ROWS, group="ward", totals=totals)
    np.testing.assert_allclose(pd.DataFrame(proba).groupby(ROWS["ward"]).sum(), totals, atol=0.01)
    np.testing.assert_array_equal(model.predict_proba(ROWS, ROWS["ward"].tolist(), totals), proba)
    with pytest.raises(afield.InputError, match="give both"):
        model.predict(ROWS, totals=totals)


def test_a_threshold_moves_one_class_and_leaves_the_rest_to_compete():
    model = afield.fit(patients(), "city", method="source")
    proba = model.predict_proba(ROWS)
    threshold = np.median(proba[:, 0])
    expected = np.where(proba[:, 0] >= threshold, "Bern", model.classes_[1:][proba[:, 1:].argmax(axis=1)])
    np.testing.assert_array_equal(model.predict(ROWS, positive="BERN", threshold=threshold), expected)


@pytest.mark.parametrize(
    ("positive", "threshold", "cause"), [(None, 0.2, "Give both"), ("ill", 20, "0 to 1"), ("sick", 0.2, "'sick'")]
)
def test_a_bad_threshold_is_refused(model, positive, threshold, cause):
    with pytest.raises(afield.InputError, match=cause):
        model.predict(ROWS, positive=positive, threshold=threshold)


def test_a_model_describes_itself_in_text_and_in_escaped_html():
    model = afield.fit(patients().rename(columns={"age": "<b>age"}), "disease", target=None, method="source")
    assert all(fact in repr(model) for fact in ("'disease': 'ill', 'well'", "120 rows", "'<b>age'", "source"))
    assert "&lt;b&gt;age" in model._repr_html_()
    assert "<b>age" not in model._repr_html_()


def test_a_model_never_overwrites_what_it_was_fitted_on(tmp_path):
    ROWS.to_csv(tmp_path / "source.csv")
    model = afield.fit(tmp_path / "source.csv", "disease", method="source")
    for write in (model.save, model.report):
        with pytest.raises(afield.InputError, match="also an input"):
            write(tmp_path / "source.csv")
