"""Whether rows are a histogram is decided once, recorded, and open to the user's word."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import afield
from afield.cli import app


def counts(columns=40):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    rates = np.linspace(2, 8, columns) * (1 + 0.5 * (np.arange(columns) % 2 == y[:, None]))
    return rng.poisson(rates).astype(float), y


@pytest.mark.parametrize("estimator", ["AutoClassifier", "SourceOnlyClassifier", "LowRankExemplarClassifier"])
def test_the_decision_is_recorded_and_the_user_can_reverse_it(estimator):
    X, y = counts()
    found, told, denied = (getattr(afield, estimator)(histogram=each).fit(X, y) for each in (None, True, False))
    assert (found.histogram_, told.histogram_, denied.histogram_) == (True, True, False)
    assert np.array_equal(found.predict_proba(X), told.predict_proba(X))
    assert not np.allclose(found.decision_function(X), denied.decision_function(X))


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize(
    ("columns", "given", "expected"), [(40, None, True), (40, False, False), (8, None, False), (8, True, True)]
)
def test_arrays_and_tables_decide_alike_and_the_file_remembers(as_table, columns, given, expected, tmp_path):
    X, y = counts(columns)
    model = afield.fit(pd.DataFrame(X).add_prefix("bin") if as_table else X, y, method="source", histogram=given)
    model.save(tmp_path / "model.afield")
    assert model.estimator_.histogram_ is expected
    assert afield.load(tmp_path / "model.afield").diagnostics.histogram is expected


def test_rows_that_cannot_be_a_histogram_are_refused():
    X, y = counts(8)
    for rows in (X - 3, pd.DataFrame(X - 3), pd.DataFrame(X).assign(town=np.resize(["a", "b", "c"], len(y)))):
        with pytest.raises(afield.InputError, match="histogram"):
            afield.fit(rows, y, method="source", histogram=True)


def test_the_flag_overrides_the_decision(tmp_path):
    X, y = counts()
    pd.DataFrame(X).add_prefix("bin").assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["fit", str(tmp_path / "rows.csv"), "--label", "y", "--method", "source", "--no-histogram"]
    assert CliRunner().invoke(app, [*arguments, "-o", str(tmp_path / "model.afield")]).exit_code == 0
    assert not afield.load(tmp_path / "model.afield").diagnostics.histogram
