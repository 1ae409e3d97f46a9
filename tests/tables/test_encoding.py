import pickle

import numpy as np
import pandas as pd
import pytest
from clinic import patients
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import afield
from afield.encoding.columns.measured import ValueCounts, scaling_ranks
from afield.encoding.features import ColumnOptions, fit_encoding
from afield.encoding.kinds import SourceColumn, column_encoder
from afield.io.reading import read_table
from afield.io.table import IGNORE_ATTRIBUTE
from afield.messages import gather_messages
from afield.numerics.matrices import dense

RNG = np.random.default_rng(0)
ROWS = range(60)


def encode(source, target=None, **options):
    encoding = fit_encoding(
        [read_table(source)], None if target is None else read_table(target), ColumnOptions(**options)
    )
    return encoding, lambda rows: dense(encoding.transform(read_table(rows)))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("age", RNG.integers(20, 80, 60), "Number"),
        ("income", RNG.choice(10**6, 60), "Number"),
        ("income", RNG.choice(3000, 5000), "Number"),
        ("index", RNG.normal(size=60), "Number"),
        ("weight", [f"{50 + row} kg" for row in ROWS], "Number"),
        ("flag", [True, False] * 30, "Number"),
        ("code", ["007", "7", "12"] * 20, "Category"),
        ("children", ["0", "1", "2", "3+"] * 15, "Category"),
        ("Zip Code", RNG.choice([90210, 10001], 60), "Category"),
        ("store_id", [1, 2, 3] * 20, "Category"),
        ("answer", ["I do not agree at all", "I agree with this fully"] * 30, "Category"),
        ("when", pd.date_range("2024-01-01", periods=60), "Date"),
        ("time", [f"{row % 24}:{row:02}" for row in ROWS], "Date"),
        ("note", [f"seen on round {row}" for row in ROWS], "Text"),
        ("note", [f"这个产品非常好用{row}" for row in ROWS], "Text"),
        ("serial", np.arange(60) + 1000, None),
        ("PatientID", np.repeat(RNG.choice(10**6, 30), 2), None),
        ("account no", RNG.choice(10**9, 60), None),
        ("ref", [f"X{row}" for row in ROWS], None),
        ("name", [f"Ann Marie Smith{row}" for row in ROWS], None),
        ("path", [f"my photos/big cat/IMG {row}.jpg" for row in ROWS], None),
    ],
)
def test_a_column_has_one_kind_from_a_frame_and_from_a_file(name, values, kind, tmp_path):
    frame = pd.DataFrame({name: values, "other": 0})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (frame, tmp_path / "rows.csv"):
        form = column_encoder(SourceColumn([read_table(rows, names=[name])], [0]), None, ())
        assert type(form).__name__ == (f"{kind}Column" if kind else "NoneType")


def test_numbers_are_filled_flagged_and_standardised():
    values = np.array([1, 2, 3, 4, 10.0])
    encoding, features = encode({"x": [*values, None]})
    assert encoding.feature_names() == ["x", "x (blank)"]
    known, blank, mean = features({"x": [1, None, values.mean()]})
    np.testing.assert_allclose(known, [(1 - values.mean()) / values.std(), 0])
    # Only a blank is exactly 0, which is how the trees tell one.
    assert blank.tolist() == [0, 1]
    assert 0 < abs(mean[0]) < 1e-6


def test_a_stray_code_neither_squeezes_a_column_nor_explodes():
    values = np.append(RNG.normal(size=200), [99_999] * 2)
    features = encode({"x": values})[1]({"x": [*values, 1e12]})[:, 0]
    assert features[:200].std() > 0.7
    assert features[199] < features[200] < features[-1] < 40


def test_a_rare_value_in_a_long_column_is_not_missed():
    values = np.zeros(50_000)
    values[[3, 4]] = 1
    assert encode({"x": values})[0].columns == ("x",)


def test_a_measure_with_codes_among_it_is_refused_until_they_are_declared():
    rows = {"crp": [f"{row}.5" if row % 2 else "<5" for row in ROWS]}
    with pytest.raises(afield.InputError, match=r"row 1 of column 'crp' is '<5'.*--unknown"):
        encode(rows)
    assert encode(rows, unknown={"CRP": "<5"})[0].feature_names() == ["crp", "crp (blank)"]


def test_a_bare_number_among_per_cents_is_read_on_its_own():
    features = encode({"share": [f"{value}%" for value in range(101)]})[1]
    bare = [2, 0.35, 35, 0, 0.02, 0.02]
    signed = features({"share": ["2%", "35%", "35%", "0%", "2%", "2%"]})
    np.testing.assert_allclose(features({"share": bare}), signed)
    np.testing.assert_allclose(np.vstack([features({"share": [value]}) for value in bare]), signed)
    np.testing.assert_allclose(features({"share": ["0.35", "0.35%"]})[0], signed[1])
    assert features({"share": ["0.35%"]}) < signed[0]
    with pytest.raises(afield.InputError, match=r"row 2 of column 'share'.*fraction or a per cent"):
        features({"share": [50, 1]})


def test_kinds_are_settled_at_fit():
    frame = pd.DataFrame(
        {"cp": [1, 2, 3] * 5, "stage": pd.Categorical([1, 2, 2] * 5), "dose": ["1 mg", "2 mg", ""] * 5}
    )
    encoding, features = encode(frame, kinds={"cp": "category", "dose": "number"})
    assert encoding.feature_names() == ["dose", "dose (blank)", "cp = 1", "cp = 2", "cp = 3", "stage = 1", "stage = 2"]
    rows = {"extra": [0, 0], "STAGE": ["2.0", "new"], "cp": [3.0, 9.0], "dose": [2, 1]}
    np.testing.assert_allclose(features(rows), [[1, 0, 0, 0, 1, 0, 1], [-1, 0, 0, 0, 0, 0, 0]])
    with pytest.raises(afield.InputError, match="'2 g', which is not a number"):
        features({**rows, "dose": ["2 g", ""]})
    with pytest.raises(afield.InputError, match="no column 'cp'"):
        features(frame.drop(columns="cp"))


def test_a_category_named_as_a_code_for_unknown_can_be_kept():
    rows = {"country": ["NA", "", "ZA"] * 5}
    assert len(encode(rows)[0].feature_names()) == 2
    assert len(encode(rows, unknown={"country": "?"})[0].feature_names()) == 3


@pytest.mark.filterwarnings("ignore:The column .day. gives the label away")
def test_dates_tell_weekends_and_seasons():
    days = pd.Series(pd.date_range("2021-01-01", periods=900))
    for is_ill in (days.dt.day_of_week >= 5, days.dt.month.isin([12, 1, 2])):
        model = afield.fit(pd.DataFrame({"day": days[:600]}), is_ill[:600], method="source")
        assert np.mean(model.predict({"day": days[600:].dt.strftime("%d %b %Y")}) == is_ill[600:]) > 0.95
    assert not any("season" in name for name in encode({"day": days[:40]})[0].feature_names())


def test_a_trend_fades_beyond_the_dates_of_the_source():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    day = rng.integers(0, 90, 2000)
    rows = pd.DataFrame({"x": x, "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")})
    is_ill = rng.logistic(size=2000) < 2 * x + (day - 45) / 60
    model = afield.fit(rows, is_ill, method="source")
    later = [rows.assign(day=rows["day"] + pd.Timedelta(weeks=weeks)) for weeks in (52, 520)]
    np.testing.assert_allclose(*map(model.predict_proba, later), atol=1e-6)
    assert np.mean(model.predict(later[0]) == is_ill) > np.mean(model.predict(rows) == is_ill) - 0.05


def test_the_order_of_day_and_month_is_kept_for_rows_that_do_not_show_it():
    features = encode({"day": ["12/25/2023", "03/01/2024"]})[1]
    assert features({"day": ["01/02/2024"]}).tolist() == features({"day": ["2024-01-02"]}).tolist()


def test_text_is_scikit_learns_sublinear_tf_idf():
    texts = ["The cat, the HAT; the end.", "Ein Bär: naïve café", "кошка и собака the", "", "cat's 2 hats\tcat"] * 5
    encoding, features = encode({"text": texts}, kinds={"text": "text"})
    oracle = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit(texts)
    assert encoding.texts[0].words.split() == list(oracle.get_feature_names_out())
    rows = [*texts, "an unseen hat"]
    np.testing.assert_allclose(features({"text": rows}), oracle.transform(rows).toarray())


def test_text_without_spaces_is_cut_into_characters_and_pairs():
    words = encode({"text": ["好用ok", "cafe\u0301"] * 5}, kinds={"text": "text"})[0].texts[0].words
    assert set(words.split()) == {"好", "用", "好用", "ok", "café"}


def test_the_target_adds_only_what_five_of_its_rows_have():
    source = {"text": ["a common old word", "a new thing here"] * 5, "job": ["cook", "nurse"] * 5}
    target = {"text": ["word often"] * 5 + ["secret secret old"] * 4, "job": [" COOK"] + ["vet"] * 5 + ["spy"] * 3}
    encoding = encode(source, target, kinds={"text": "text"})[0]
    assert encoding.categories[0].spellings == ("cook", "nurse", "vet")
    weights = dict(zip(encoding.texts[0].words.split(), encoding.texts[0].weights, strict=True))
    assert "often" in weights
    assert "secret" not in weights
    assert weights["word"] < weights["old"] == weights["common"]


def test_with_no_source_the_target_gives_the_columns_but_none_of_its_rare_words():
    texts = ["a common word"] * 6 + ["secret word"] * 4
    target = read_table({"x": range(10), "job": ["cook"] * 6 + ["spy"] * 4, "text": texts})
    encoding = fit_encoding([], target, ColumnOptions({"text": "text", "x": "number"}))
    assert encoding.feature_names() == ["x", "job = cook", "text: a", "text: common", "text: word"]


@pytest.mark.parametrize("filled", [0.002, 0.5, 1])
@pytest.mark.parametrize("varied", [0.0001, 1])
def test_counts_of_values_add_up_to_the_same_wherever_the_rows_are_cut(filled, varied):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(200_000) < varied, rng.normal(size=200_000), 0)
    values[rng.random(len(values)) > filled] = np.nan
    ranks = scaling_ranks(0, len(values), len(values))
    whole = ValueCounts.of(values, ranks)
    edges = np.sort(rng.integers(len(values), size=5))
    added = ValueCounts.merged(list(map(ValueCounts.of, np.split(values, edges), np.split(ranks, edges))))
    assert added.blanks == np.isnan(values).sum()
    np.testing.assert_equal(np.sort(added.known()), np.sort(whole.known()))
    assert (np.ptp(whole.known()) > 0) == (np.nanmax(values) > np.nanmin(values))


@pytest.mark.parametrize("store", [np.asarray, sparse.coo_matrix])
def test_matrix_columns_that_only_a_few_target_rows_use_are_dropped(store):
    source, target = np.zeros((6, 4)), np.zeros((6, 4))
    source[0, 0], target[:4, 1], target[:5, 2] = 1, 2, 3
    encoding, features = encode(store(source), store(target))
    assert encoding.feature_names() == ["column 0", "column 2"]
    np.testing.assert_equal(features(store(target)), target[:, [0, 2]])


def test_a_plain_array_is_not_copied():
    X = RNG.normal(size=(10, 3)).astype(np.float32)
    assert encode(X)[1](X) is X


def test_text_or_many_categories_make_rows_sparse():
    many = {"shop": [f"shop{row % 300}" for row in range(15_000)]}
    for rows, is_sparse in ((patients(), True), (many, True), (patients(text=False), False)):
        assert sparse.issparse(encode(rows)[0].transform(read_table(rows))) == is_sparse


def test_each_row_is_encoded_on_its_own_even_by_a_pickled_copy():
    rows = patients()
    encoding, features = encode(rows)
    copy = pickle.loads(pickle.dumps(encoding))
    for row in (0, int(rows["weight"].isna().argmax())):
        np.testing.assert_equal(dense(copy.transform(read_table(rows[row : row + 1])))[0], features(rows)[row])


def test_left_out_columns_are_named_and_not_needed_later():
    with gather_messages() as messages:
        features = encode(patients().assign(year=2024, spare=None), patients().assign(spare="words"))[1]
    assert "identifiers: 'patient_id'" in messages[0].text
    assert "'spare', 'year'" in messages[1].text
    assert len(features(patients().drop(columns="patient_id"))) == 120


def test_a_frame_or_its_parquet_file_may_declare_columns_that_are_no_features(tmp_path):
    frame = patients()[["age", "comment"]]
    frame.attrs[IGNORE_ATTRIBUTE] = ["comment"]
    frame.to_parquet(tmp_path / "rows.parquet")
    assert encode(frame)[0].columns == encode(tmp_path / "rows.parquet")[0].columns == ("age",)
    assert encode(frame, kinds={"comment": "text"})[0].columns == ("age", "comment")
