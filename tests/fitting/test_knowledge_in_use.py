"""Each kind of knowledge, from the user's files to the model file, its report and its predictions."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from clinic import patients
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import afield
from afield.cli import app

pytestmark = pytest.mark.filterwarnings("ignore:All that the model knows")

TRUTH = patients(150, 1, text=False).assign(ward=np.arange(150) // 10, month=np.arange(150) % 3)
TRUTH["people"] = 1 + np.arange(150) % 4
TRUTH["risk"] = np.round(1 / (1 + np.exp((55 - TRUTH["age"]) / 2)), 1)
TRUTH["checked"] = TRUTH["disease"].where(TRUTH.index % 5 == 0)
ROWS = TRUTH.drop(columns="disease")
TOTALS = {key: pd.crosstab(TRUTH[key], TRUTH["disease"], TRUTH["people"], aggfunc="sum") for key in ("ward", "month")}
GROUPINGS = "--group ward --group month --totals ward1.csv --totals month.csv --totals ward2.csv"
TARGET = "--target first.csv --target second.parquet"


def run(command):
    result = CliRunner().invoke(app, shlex.split(command))
    assert result.exit_code == 0, (result.output, result.exception)
    return result.stdout


def assert_meets_the_totals(ill):
    for key, totals in TOTALS.items():
        np.testing.assert_allclose((ROWS["people"] * ill).groupby(ROWS[key]).sum(), totals["ill"], atol=0.05)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(text=False).to_csv("source.csv", index=False)
    ROWS.to_csv("rows.csv", index=False)
    ROWS[:70].to_csv("first.csv", index=False)
    ROWS[70:].to_parquet("second.parquet", index=False)
    TOTALS["ward"][:7].to_csv("ward1.csv")
    TOTALS["ward"][7:].to_csv("ward2.csv")
    TOTALS["month"].to_csv("month.csv")


@pytest.mark.parametrize("start", ["", "--base ill=risk", "source.csv --label disease --base ill=risk"])
def test_all_at_once_on_the_command_line(start):
    known = f"{TARGET} {GROUPINGS} --weight people --target-labels checked"
    run(f"fit {start} {known} -o m.afield --target-out own.csv")
    own = pd.read_csv("own.csv")
    assert_meets_the_totals(own["p_ill"])
    labelled = own.dropna(subset="checked")
    np.testing.assert_array_equal(labelled["p_ill"], labelled["checked"] == "ill")

    run(f"predict m.afield rows.csv {GROUPINGS} -o new.csv")
    assert_meets_the_totals(pd.read_csv("new.csv")["p_ill"])
    facts = json.loads(run("inspect m.afield --json --report m.html"))
    assert [facts[key] for key in ("target_rows", "groupings", "target_labels", "weight")] == [150, 2, 30, "people"]
    assert not {"people", "checked", "ward", "month"} & {column["name"] for column in facts["columns"]}


def test_a_base_alone_predicts_what_it_did():
    run("fit --base ill=risk -o m.afield --report m.html")
    np.testing.assert_allclose(afield.load("m.afield").predict_proba(ROWS[["risk"]])[:, 0], ROWS["risk"], atol=1e-5)


def test_a_few_labels_alone_teach_a_model():
    model = afield.fit(target=ROWS[["risk", "age", "checked"]], target_labels="checked")
    assert np.mean(model.predict(ROWS) == TRUTH["disease"]) > 0.6


def test_another_librarys_model_is_left_as_it_was_and_is_not_saved(tmp_path):
    base = LogisticRegression().fit(ROWS[["age"]], TRUTH["disease"])
    before = base.coef_.copy()
    model = afield.fit(base=base, target=ROWS, group=list(TOTALS), totals=list(TOTALS.values()), weight="people")
    assert_meets_the_totals(model.target_proba_[:, 0])
    np.testing.assert_array_equal(base.coef_, before)
    with pytest.raises(afield.InputError, match="base="):
        model.save("m.afield")
    assert not (tmp_path / "m.afield").exists()


def test_an_estimator_keeps_its_base_through_clone():
    X = ROWS[["age"]]
    base = LogisticRegression().fit(X, TRUTH["disease"])
    known = {"sample_group": ROWS[list(TOTALS)], "totals": list(TOTALS.values()), "sample_weight": ROWS["people"]}
    model = clone(afield.AutoClassifier(base=base)).fit(X, **known)
    assert_meets_the_totals(model.target_proba_[:, 0])
    assert model.score(X, TRUTH["disease"]) > base.score(X, TRUTH["disease"]) - 0.05


def test_totals_teach_a_column_that_only_the_target_has_and_new_rows_may_lack_it():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.normal(size=1500), "party": rng.choice(["left", "right"], 1500)})
    vote = rows["age"] + 4 * (rows["party"] == "left") + rng.logistic(size=1500) > 2
    group = np.arange(1200) // 4
    known = {"target": rows[300:], "group": group, "totals": pd.crosstab(group, vote[300:].to_numpy())}
    afield.fit(rows[["age"]][:300], vote[:300], **known).save("m.afield")
    model = afield.load("m.afield")
    assert np.mean(model.predict(rows[:300]) == vote[:300]) > 0.75
    with pytest.warns(afield.AfieldWarning, match="'party'"):
        assert abs(model.predict_proba(rows[["age"]])[:, 1].mean() - vote.mean()) < 0.1
