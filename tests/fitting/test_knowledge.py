"""What `afield.fit` hands to the learner, from each kind of knowledge."""

import numpy as np
import pandas as pd
import pytest
from clinic import patients
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import afield
from afield import AfieldWarning, AutoClassifier, InputError
from afield.numerics.matrices import softmax

pytestmark = pytest.mark.filterwarnings("ignore:All that the model knows")

SOURCE = patients(120, 0, text=False).drop(columns="ward")
TRUTH = patients(120, 1, text=False).assign(ward=np.arange(120) // 10, month=np.arange(120) % 3)
TRUTH["people"] = np.arange(120) % 4
TRUTH["risk"] = np.round(1 / (1 + np.exp((55 - TRUTH["age"]) / 8)), 3)
ROWS = TRUTH.drop(columns="disease")
BY_WARD = pd.crosstab(TRUTH["ward"], TRUTH["disease"])
BY_MONTH = pd.crosstab(TRUTH["month"], TRUTH["disease"])
TOTALS = {"target": ROWS, "group": "ward", "totals": BY_WARD}


class PosedError(Exception):
    pass


class Spy(AutoClassifier):
    def _learn(self, problem):
        raise PosedError(problem)


def posed(*arguments, **options):
    with pytest.raises(PosedError) as caught:
        afield.fit(*arguments, method=Spy(), **options)
    return caught.value.args[0]


def base_proba(problem):
    return softmax(problem.base.predictor.scores(problem.target))


def test_with_no_source_the_totals_name_the_classes_and_roles_are_no_features():
    rows = ROWS[["age", "ward", "people", "cost"]]
    problem = posed(target=rows, group="ward", totals=BY_WARD.assign(beds=10, Total=10), ignore=["cost", "people"])
    assert problem.classes.tolist() == ["ill", "well"]
    assert problem.source.shape == (0, 1)
    np.testing.assert_allclose(problem.source_shares, 0.5)
    np.testing.assert_allclose(problem.groups.counts, BY_WARD)


@pytest.mark.parametrize(
    ("header", "classes"),
    [(["0", "1"], [0, 1]), (["True", "False"], [False, True]), (["ill", "n"], ["ill", "not ill"])],
)
def test_classes_from_a_file_have_their_natural_type(tmp_path, header, classes):
    totals = BY_WARD.assign(well=10) if "n" in header else BY_WARD
    totals.set_axis(header, axis=1).to_csv(tmp_path / "totals.csv")
    found = posed(**TOTALS | {"totals": tmp_path / "totals.csv"}).classes.tolist()
    assert list(map(repr, found)) == list(map(repr, classes))


@pytest.mark.parametrize("source", [(), (SOURCE, "disease")])
def test_scores_are_the_last_features_and_no_others(source):
    problem = posed(*source, **TOTALS, base={"ill": "risk"})
    np.testing.assert_allclose(base_proba(problem)[:, 0], ROWS["risk"])
    assert not problem.source[:, -2:].any()
    assert (
        problem.target.shape[1] == posed(*source, **TOTALS | {"target": ROWS.drop(columns="risk")}).target.shape[1] + 2
    )


@pytest.mark.parametrize("totals", [BY_WARD, BY_WARD.assign(dead=0)])
def test_a_class_with_scores_stays_though_the_totals_have_none_of_it(totals):
    rows = ROWS.assign(low=0.1, lower=0.05)
    problem = posed(target=rows, group="ward", totals=totals, base={"ill": "risk", "well": "low", "dead": "lower"})
    assert problem.classes.tolist() == ["dead", "ill", "well"]


def test_scores_for_class_one_go_with_a_rate():
    problem = posed(**TOTALS | {"totals": (BY_WARD["ill"] / 10).rename("rate")}, base={1: "risk"})
    np.testing.assert_allclose(problem.groups.counts, BY_WARD[["well", "ill"]])


def test_scores_need_no_other_column_and_may_be_certain():
    rows = ROWS[["patient_id", "ward"]].assign(risk=np.resize([0, 0.02, 0.5, 1], 120))
    problem = posed(**TOTALS | {"target": rows}, base={"ill": "risk"})
    assert problem.target.shape == (120, 2)
    np.testing.assert_allclose(base_proba(problem)[:4, 0], [0.01, 0.02, 0.5, 0.99], atol=2e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": {"ill": "age"}}, "row 1 of column 'age'.*probability"),
        ({"base": {"ill": "risk"}, "target": ROWS.assign(risk=ROWS["risk"].where(ROWS.index != 4))}, "row 5 of"),
        ({"base": {"risk": "ill"}}, "unknown classes: 'risk'"),
        ({"base": {"ill": "rsk"}}, "no column 'rsk'"),
        ({"base": LogisticRegression()}, "already fitted"),
        ({"base": ROWS["risk"]}, "cannot be a Series"),
        ({"weight": "people", "target": ROWS.assign(people=1 - ROWS["people"])}, "row 3 of column 'people'"),
        ({"weight": "weight"}, "of column 'weight'.*0 or more"),
        ({"weight": "peple"}, "no column 'peple'"),
        ({"target_labels": ["il"] + [None] * 119}, "unknown classes: 'il'"),
        ({"totals": [BY_WARD, BY_WARD + 1]}, "more than once"),
        ({"target": [ROWS, ROWS.drop(columns="age")]}, "no column 'age'"),
        ({"base": {"bad": "risk"}, "totals": BY_WARD[["ill"]].assign(total=10)}, "--count 'bad=ill'"),
        ({"weight": "people", "target": ROWS.assign(people=0)}, "weight is zero"),
        ({"totals": None}, "nothing to learn from"),
    ],
)
def test_bad_knowledge_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        posed(**TOTALS | options)


def test_another_librarys_model_gets_the_users_own_columns(tmp_path):
    encode = make_column_transformer((OneHotEncoder(), ["city", "smoker"]), remainder="passthrough")
    columns = ["smoker", "city", "age"]
    pipeline = make_pipeline(encode, LogisticRegression(max_iter=999)).fit(SOURCE[columns], SOURCE["disease"])
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (ROWS, tmp_path / "rows.csv"):
        problem = posed(**TOTALS | {"target": rows}, base=pipeline)
        np.testing.assert_allclose(base_proba(problem), pipeline.predict_proba(ROWS[columns]))

    def coded(frame):
        return frame[["age"]].assign(band=pd.Categorical(frame["age"] // 10))

    trees = HistGradientBoostingClassifier(max_iter=3).fit(coded(SOURCE), SOURCE["disease"])
    np.testing.assert_allclose(base_proba(posed(target=coded(ROWS), base=trees)), trees.predict_proba(coded(ROWS)))


def test_a_model_of_an_array_gets_an_array():
    model = LogisticRegression().fit(SOURCE[["age"]].to_numpy(), SOURCE["disease"])
    for rows in (ROWS[["age"]], ROWS[["age"]].to_numpy()):
        expected = model.predict_proba(ROWS[["age"]].to_numpy())
        np.testing.assert_allclose(base_proba(posed(target=rows, base=model)), expected)


def test_an_afield_base_keeps_its_encoding_and_never_reads_its_label(tmp_path):
    earlier = afield.fit(SOURCE, "disease", method="source")
    earlier.save(tmp_path / "earlier.afield")
    problem = posed(**TOTALS | {"target": TRUTH}, base=tmp_path / "earlier.afield")
    np.testing.assert_allclose(base_proba(problem), earlier.predict_proba(ROWS))
    assert problem.target_labels is None


@pytest.mark.parametrize(
    "totals",
    [
        [BY_WARD, BY_MONTH],
        [BY_WARD[:5], BY_MONTH.reset_index(), BY_WARD[5:], BY_MONTH],
        [BY_WARD.to_dict("index"), BY_MONTH.to_dict("index")],
    ],
)
def test_each_table_is_keyed_by_the_group_columns_that_it_has(totals):
    problem = posed(target=[ROWS[:50], ROWS[50:].iloc[:, ::-1]], group=["month", "ward"], totals=totals)
    for groups, expected, name in zip(problem.groupings, (BY_WARD, BY_MONTH), ("ward", "month"), strict=True):
        np.testing.assert_allclose(groups.counts[groups.index], expected.loc[ROWS[name]])


def test_a_grouping_given_twice_is_given_once():
    rows = ROWS.assign(unit=100 - ROWS["ward"])
    twin = BY_WARD.set_axis(pd.Index(100 - BY_WARD.index, name="unit"))
    assert len(posed(target=rows, group=["ward", "unit"], totals=[BY_WARD, twin[::-1]]).groupings) == 1


def test_tables_that_disagree_are_said_and_meet_half_way():
    with pytest.warns(AfieldWarning, match="disagree"):
        problem = posed(target=ROWS, group=["ward", "month"], totals=[BY_WARD, BY_MONTH + np.array([4, -4])])
    for groups in problem.groupings:
        np.testing.assert_allclose(groups.counts.sum(axis=0), [66, 54], atol=0.01)
        np.testing.assert_allclose(groups.counts.sum(axis=1), groups.sizes)


def test_totals_count_people_and_a_sources_weights_are_relative():
    rows = TRUTH.assign(people=TRUTH["people"] * (TRUTH["ward"] > 0))
    totals = pd.crosstab(rows["ward"], rows["disease"], rows["people"], aggfunc="sum")
    source = SOURCE.assign(people=1000 * ROWS["people"])
    problem = posed(source, "disease", target=rows, group="ward", totals=totals, weight="people")
    np.testing.assert_allclose(problem.weights, np.resize([0.5, 1, 1.5], 90))
    np.testing.assert_array_equal(problem.target_weights, rows["people"])
    np.testing.assert_allclose(problem.groups.counts, totals[1:])
    assert problem.source.shape[1] == posed(SOURCE, "disease", **TOTALS, ignore="people").source.shape[1]


def test_the_column_that_the_totals_count_is_no_feature():
    rows = TRUTH[["age", "ward", "disease"]].assign(partner=SOURCE["disease"])
    assert posed(**TOTALS | {"target": rows}).target.shape[1] == 3  # the age, and the partner's two categories


@pytest.mark.parametrize("source", [(), (SOURCE, "disease")])
def test_a_column_of_labels_that_is_not_named_changes_nothing(source):
    rows = ROWS.assign(checked=TRUTH["disease"].where(TRUTH.index < 60))
    np.testing.assert_array_equal(posed(*source, **TOTALS | {"target": rows}).target, posed(*source, **TOTALS).target)


def test_a_flag_that_only_the_target_has_is_used_if_the_totals_show_that_it_is_not_the_label():
    is_ill = TRUTH["disease"] == "ill"
    known = {"group": "ward", "totals": pd.crosstab(ROWS["ward"], is_ill)}
    for flag, width in ((ROWS["smoker"], 2), (is_ill, 1)):
        rows = ROWS[["age", "ward"]].assign(flag=flag)
        assert posed(SOURCE[["age"]], SOURCE["disease"] == "ill", target=rows, **known).target.shape[1] == width


def test_a_column_that_only_the_target_has_is_used_where_something_can_teach_it():
    def width(**known):
        return posed(SOURCE[["age", "disease"]], "disease", target=ROWS[["age", "ward", "risk"]], **known).target.shape[
            1
        ]

    assert width() == 1
    assert width(group="ward", totals=BY_WARD) == 2
    assert width(group="ward", totals=BY_WARD, ignore="risk") == 1


def test_target_labels_alone_name_the_classes_and_are_no_feature():
    labels = (TRUTH["disease"] == "ill").astype("Int64").where(TRUTH.index < 30)
    problem = posed(target=ROWS[["age"]].assign(checked=labels), target_labels="checked")
    assert list(map(repr, problem.classes.tolist())) == ["0", "1"]
    np.testing.assert_array_equal(problem.target_labels, labels.fillna(-1))
    assert problem.target.shape[1] == 1


def test_labels_that_contradict_the_totals_are_said():
    with pytest.warns(AfieldWarning, match="group '0', more rows are labelled"):
        problem = posed(**TOTALS, target_labels=["ill"] * 10 + [None] * 110)
    np.testing.assert_allclose(problem.groups.counts, BY_WARD)


def test_other_methods_meet_all_groupings_and_weights_in_their_predictions():
    totals = [pd.crosstab(TRUTH[key], TRUTH["disease"], TRUTH["people"], aggfunc="sum") for key in ("ward", "month")]
    known = {"group": ["ward", "month"], "totals": totals}
    model = afield.fit(SOURCE, "disease", target=ROWS, weight="people", method="source", **known)
    np.testing.assert_allclose(model.predict_proba(ROWS, **known), model.target_proba_)
    for table in totals:
        expected = (ROWS["people"] * model.target_proba_[:, 0]).groupby(ROWS[table.index.name]).sum()
        np.testing.assert_allclose(expected, table["ill"], atol=0.01)


def test_an_estimator_takes_the_same_knowledge():
    X = ROWS[["age", "cost"]]
    base = LogisticRegression().fit(SOURCE[["age", "cost"]], SOURCE["disease"])
    labels = TRUTH["disease"].where(TRUTH.index < 9)
    with pytest.raises(PosedError) as caught:
        Spy(base=base).fit(X, sample_group=ROWS[["ward", "month"]], totals=[BY_MONTH, BY_WARD], target_labels=labels)
    problem = caught.value.args[0]
    assert [len(groups.counts) for groups in problem.groupings] == [3, 12]
    assert np.count_nonzero(problem.target_labels >= 0) == 9
    np.testing.assert_allclose(base_proba(problem), base.predict_proba(X))


IS_ILL = TRUTH["disease"] == "ill"
KNOWN_OF_LABELS = {
    "counts": TOTALS,
    "shares": TOTALS | {"totals": BY_WARD.div(BY_WARD.sum(axis=1), axis=0)},
    "one group": {"group": np.zeros(120, int), "totals": {0: TRUTH["disease"].value_counts().to_dict()}},
    "labels": {"target_labels": TRUTH["disease"].where(TRUTH.index < 50).to_numpy()},
}


@pytest.mark.parametrize(
    ("has_source", "known", "code"),
    [
        *((True, known, 1 + IS_ILL) for known in KNOWN_OF_LABELS),
        (True, "labels", IS_ILL * (1 + TRUTH["month"])),
        (False, "counts", IS_ILL * (1 + TRUTH["month"])),
        (False, "shares", np.where(IS_ILL, "P", "N")),
    ],
)
def test_the_label_under_another_name_and_coding_is_no_feature(has_source, known, code):
    source = (SOURCE[["age", "disease"]], "disease") if has_source else ()
    rows = ROWS[["age", "ward", "smoker"]]
    expected = posed(*source, **KNOWN_OF_LABELS[known] | {"target": rows}).target
    with pytest.warns(AfieldWarning, match="'outcome'"):
        problem = posed(*source, **KNOWN_OF_LABELS[known] | {"target": rows.assign(outcome=code)})
    np.testing.assert_array_equal(problem.target, expected)


def test_a_good_feature_is_not_taken_for_the_label_nor_is_one_that_the_user_vouches_for():
    rows = ROWS[["age", "ward"]].assign(test=np.where(IS_ILL ^ (TRUTH.index % 17 == 0), "P", "N"))
    assert posed(**TOTALS | {"target": rows}).target.shape[1] == 3
    assert posed(**TOTALS | {"target": rows.assign(test=1 + IS_ILL)}, kinds={"test": "category"}).target.shape[1] == 3


def test_a_column_that_only_the_source_has_may_be_its_domain():
    with pytest.raises(InputError, match=r"no column 'city' in the target.*--domain"):
        posed(SOURCE, "disease", target=ROWS.drop(columns="city"))
