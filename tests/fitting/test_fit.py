import warnings

import numpy as np
import pandas as pd
import pytest
from clinic import patients, ward_totals
from samples import shifted_blobs
from scipy import sparse

import afield

SOURCE, TARGET = patients(), patients(80, seed=1)
TOTALS = ward_totals(TARGET)


def fit(source=SOURCE, label="disease", **arguments):
    return afield.fit(source, label, **{"method": "source", **arguments})


def said(model):
    return " ".join(message.text for message in model.diagnostics.messages)


@pytest.mark.parametrize("method", ["auto", "source", "tally", "exemplars", "dam", "multistlp"])
def test_each_method_learns_a_mixed_table_and_saves_no_rare_target_word(method, tmp_path):
    target = TARGET.copy()
    target.loc[:3, ["comment", "city"]] = ["zebrafish pain", "Atlantis"]
    model = fit(target=target, group="ward", totals=TOTALS, method=method, keep_source_rows=True)
    model.save(tmp_path / "model.afield")
    loaded, rows = afield.load(tmp_path / "model.afield"), patients(200, seed=2)
    assert np.mean(model.predict(rows) == rows["disease"]) > 0.8
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert not {"comment: zebrafish", "city = Atlantis"} & set(loaded.encoding.feature_names())
    assert loaded.target_proba_ is loaded.estimator_ is None


def test_the_targets_label_column_changes_nothing(tmp_path):
    files = []
    for place, labels in enumerate([TARGET["disease"], "", "1,5", "age"]):
        TARGET.assign(disease=labels).to_csv(tmp_path / "target.csv", index=False, sep=";")
        fit(target=tmp_path / "target.csv", group="ward", totals=TOTALS).save(tmp_path / str(place))
        files.append((tmp_path / str(place)).read_bytes())
    assert len(set(files)) == 1


def test_roles_given_as_values_match_roles_given_by_name_and_are_never_features():
    source = SOURCE.assign(site=["a", "b"] * 60)
    before = source.copy()
    named = fit(source, domain="site", target=TARGET, group="ward", totals=TOTALS)
    given = fit(source, source["disease"], domain=source["site"], target=TARGET, group=TARGET["ward"], totals=TOTALS)
    np.testing.assert_array_equal(named.target_proba_, given.target_proba_)
    assert not {"disease", "site", "ward"} & set(given.encoding.columns)
    pd.testing.assert_frame_equal(source, before)


def test_a_feature_may_differ_from_the_label_only_in_case():
    source, target = (rows.rename(columns={"age": "Disease"}) for rows in (SOURCE, TARGET.drop(columns="disease")))
    assert "Disease" in fit(source, target=target).encoding.columns


def test_values_derived_from_a_column_leave_it_a_feature():
    assert "age" in fit(domain=SOURCE["age"] // 40).encoding.columns


def test_target_probabilities_meet_the_totals_of_groups_keyed_by_two_columns():
    totals = pd.crosstab([TARGET["ward"], TARGET["city"]], TARGET["disease"])
    model = fit(target=TARGET, group=["ward", "city"], totals=totals)
    sums = pd.DataFrame(model.target_proba_).groupby([TARGET["ward"], TARGET["city"]]).sum()
    np.testing.assert_allclose(sums, totals, atol=0.05)


def test_a_class_that_only_the_totals_name_is_a_class():
    totals = TOTALS.assign(ill=TOTALS["ill"] - 2, **{"in remission": 2})
    model = fit(target=TARGET, group="ward", totals=totals)
    assert model.classes_.tolist() == ["ill", "in remission", "well"]
    assert np.mean(model.predict(SOURCE) == SOURCE["disease"]) > 0.8


def test_several_files_are_several_domains_and_may_be_written_differently(tmp_path):
    SOURCE[:60].to_csv(tmp_path / "a.csv", index=False)
    other = SOURCE[60:].assign(disease=SOURCE["disease"].str.upper()).rename(columns=str.title)
    other.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
    model = fit([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert set(model.diagnostics.sources.names) == {"a.csv", "b.csv"}
    np.testing.assert_allclose(model.predict_proba(TARGET), fit(domain=np.arange(120) // 60).predict_proba(TARGET))


@pytest.mark.parametrize("classes", [[False, True], [-1, 1], ["007", "7"], ["A", "a"], ["=1", "None"]])
@pytest.mark.filterwarnings("ignore:The labels 'A', 'a' differ")
def test_predictions_come_in_the_users_own_labels(classes, tmp_path):
    source = SOURCE.assign(disease=[classes[is_ill] for is_ill in SOURCE["disease"] == "ill"])
    source.to_csv(tmp_path / "source.csv", index=False)
    for rows in (source, tmp_path / "source.csv"):
        fit(rows).save(tmp_path / "model.afield")
        model = afield.load(tmp_path / "model.afield")
        assert repr(model.classes_.tolist()) == repr(classes)
        assert np.mean(model.predict(source) == source["disease"]) > 0.8


def test_unlabelled_rows_are_skipped_and_slips_mended_with_notes():
    labels = SOURCE["disease"].tolist()
    labels[:3] = [None, "?", " "]
    labels[3] = labels[3].upper()
    model = fit(SOURCE.assign(disease=labels))
    assert "Skipped 3 of 120" in said(model)
    assert f"Read the label {labels[3]!r}" in said(model)
    np.testing.assert_allclose(model.predict_proba(TARGET), fit(SOURCE[3:]).predict_proba(TARGET))


def test_a_label_may_be_na_if_other_codes_are_declared():
    source = SOURCE.replace({"disease": {"ill": "NA"}})
    assert fit(source, unknown={"disease": "?"}).classes_.tolist() == ["NA", "well"]


def test_dense_and_sparse_arrays_give_one_model():
    sample = shifted_blobs()
    X, y = sample.source
    expected = fit(X, y, target=sample.target).predict_proba(sample.new_X)
    model = fit(sparse.csc_matrix(X), list(y), target=sparse.coo_array(sample.target))
    np.testing.assert_allclose(model.predict_proba(sparse.lil_matrix(sample.new_X)), expected)


def test_target_labels_reach_only_the_methods_that_take_them():
    known = TARGET.assign(disease=TARGET["disease"].where(TARGET.index < 20, "?"))
    model = fit(target=known, target_labels="disease", method="stl-svm")
    assert np.mean(model.predict(TARGET) == TARGET["disease"]) > 0.8
    with pytest.raises(afield.InputError, match="never reads the target's labels"):
        fit(target=known, target_labels="disease", method="source")


GAPPED = np.array([[0, 1], [np.nan, 2], [3, 4]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"label": "illness"}, "no column 'illness'"),
        ({"label": "cost"}, "continuous"),
        ({"label": "patient_id"}, "120 different values"),
        ({"label": ["ill"] * 120}, "only one class"),
        ({"label": [0, 1]}, "each of 120 rows"),
        ({"label": [None] * 120}, "has a label"),
        ({"domain": "site"}, "no column 'site'"),
        ({"domain": "Disease"}, "also be the domain"),
        ({"source": SOURCE.assign(vector=list(np.eye(120)))}, "list of numbers"),
        ({"reading": {"header": False}}, "afield.Reading"),
        ({"ignore": ["nmae"]}, "no column 'nmae'"),
        ({"kinds": {"age": "integer"}}, "no kind of column 'integer'"),
        ({"target": TARGET.drop(columns="age")}, "no column 'age' in the target"),
        ({"target": np.ones((5, 9))}, "is an array"),
        ({"target": TARGET, "group": "disease", "totals": TOTALS}, "cannot be the group"),
        ({"target": TARGET, "totals": TOTALS}, "each row's group"),
        ({"target": TARGET.replace({"ward": {"007": "07"}}), "group": "ward", "totals": TOTALS}, "'007'"),
        ({"method": "multistlp"}, "needs totals"),
        ({"method": "best"}, "no method 'best'"),
        ({"method": 3}, "or an estimator"),
        ({"random_state": -1}, "random_state"),
        ({"source": SOURCE[["patient_id", "disease"]]}, "no column to learn from"),
        ({"source": [SOURCE, SOURCE.drop(columns="age")]}, "no column 'age' in source 2"),
        ({"source": "nowhere.csv"}, "no file nowhere.csv"),
        ({"source": 3}, "not int"),
        ({"source": GAPPED, "label": [0, 1, 0]}, "NaN in row 1, column 0"),
        ({"source": sparse.csr_array(GAPPED), "label": [0, 1, 0]}, "NaN in row 1, column 0"),
        ({"source": np.eye(3), "label": [0, 1, 0], "target": np.eye(2)}, "2 columns in the target"),
        ({"source": np.ones(3), "label": [0, 1, 0]}, "rows and columns"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(afield.InputError, match=cause):
        fit(**arguments)


@pytest.mark.parametrize("labels", [SOURCE["disease"].to_numpy(), list(SOURCE["disease"]), SOURCE[["disease"]]])
def test_the_column_that_bare_labels_came_from_is_no_feature(labels):
    with pytest.warns(afield.AfieldWarning, match="'disease' holds the very labels"):
        model = fit(label=labels)
    np.testing.assert_array_equal(model.predict_proba(TARGET), fit().predict_proba(TARGET))


def test_a_series_in_another_order_than_the_frame_gets_a_warning():
    shuffled = SOURCE.drop(columns="disease").sample(frac=1, random_state=0)
    with pytest.warns(afield.AfieldWarning, match="label series .* another order"):
        fit(shuffled, SOURCE["disease"])
    with warnings.catch_warnings(action="error", category=afield.AfieldWarning):
        fit(shuffled, SOURCE["disease"].loc[shuffled.index])


def test_a_column_that_is_asked_for_may_be_in_the_index():
    indexed = TARGET.set_index(["ward", "disease"])
    model, plain = fit(SOURCE.set_index("city"), domain="city", ignore="ward"), fit(domain="city", ignore="ward")
    expected = plain.predict_proba(TARGET, "ward", TOTALS)
    np.testing.assert_array_equal(model.predict_proba(indexed, "ward", TOTALS), expected)
    assert str(afield.evaluate(model, indexed, "disease")) == str(afield.evaluate(plain, TARGET, "disease"))


def test_one_record_is_one_row():
    model = fit()
    np.testing.assert_allclose(model.predict_proba(TARGET.iloc[0].to_dict()), model.predict_proba(TARGET[:1]))


def test_a_warning_shows_the_callers_line():
    X = np.random.default_rng(0).normal(size=(80, 2))
    group = np.arange(40) // 20
    with pytest.warns(afield.AfieldWarning) as caught:
        afield.fit(X[:40], X[:40, 0] > 0, target=X[40:], group=group, totals=pd.crosstab(group, X[40:, 0] > 0))
    assert {warning.filename for warning in caught} == {__file__}
