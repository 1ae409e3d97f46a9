"""What someone can learn of single people from a saved model and its report, and from nothing else."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from clinic import WORDS, visits
from sklearn.metrics import roc_auc_score

import afield

pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")


def surnames(rows):
    return rows["comment"].str.split().str[0]


@pytest.fixture
def publish(tmp_path, figures_as_text):
    """Fits, and gives what the recipient has: the loaded model, and every byte of its file and report."""

    def fit_and_send(source, **arguments):
        afield.fit(source, "disease", **{"method": "source", **arguments}).save(tmp_path / "sent.afield")
        model = afield.load(tmp_path / "sent.afield")
        model.report(tmp_path / "sent.html")
        content = (tmp_path / "sent.afield").read_bytes() + (tmp_path / "sent.html").read_bytes()
        return model, content.replace(b"\0", b"").lower()  # NumPy pads each character

    return fit_and_send


def named_in(content, names):
    return [name for name in set(names) if name.lower().encode() in content]


def label_read_from(model, rows, columns):
    """The AUC of the model's answers to rows that are all the same, but for these columns."""
    probes = rows.iloc[[0] * len(rows)].reset_index(drop=True).assign(**columns)
    return roc_auc_score(rows["disease"] == "ill", model.predict_proba(probes)[:, 0].round(9))


def rows_in(path, features):
    """Which rows some array of the file holds, at any scale of its columns and any length of its rows."""
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
    width = features.shape[1]
    vectors = [array for array in arrays if array.shape == (width,)]
    sides = [side for array in arrays if array.ndim == 2 for side in (array, array.T)]
    stored = [side[:, :width] for side in sides if side.shape[1] in (width, width + 1)]  # a sphere adds a column
    stored = np.vstack([np.ones(width), *stored])
    views = [(features - centre) * factors for centre in [0, *vectors] for factors in [1, *vectors]]

    def unit(rows):
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-100)

    return np.any([(unit(view) @ unit(stored).T).max(axis=1) > 0.999 for view in views], axis=0)


@pytest.mark.parametrize(
    ("method", "keep_source_rows"), [("auto", False), ("tally", False), ("dam", False), ("dam", True)]
)
def test_source_rows_can_be_read_back_only_where_they_were_asked_for(method, keep_source_rows, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.normal(0, 1 + y[:, None], (200, 12))  # no plane parts the classes
    options = {"keep_source_rows": True} if keep_source_rows else {}
    afield.fit(X, y, target=rng.normal(0, 1.5, (100, 12)), method=method, **options).save(tmp_path / "sent.afield")
    assert rows_in(tmp_path / "sent.afield", X).any() == keep_source_rows


@pytest.mark.parametrize(
    ("people", "each", "id"),
    [(100, 1, None), (100, 6, None), (100, 30, None), (20, 60, None), (100, 6, "person"), (20, 60, "person")],
)
def test_no_address_or_surname_is_written_or_gives_a_label(publish, people, each, id):
    source, target = (visits(people, each, seed).assign(login=surnames) for seed in (0, 1))
    model, content = publish(source, target=target, id=id)
    assert named_in(content, [*source["login"], *target["login"]]) == []
    known = source[["person", "contact", "login"]].assign(comment=source["login"])
    assert label_read_from(model, source, known) == 0.5
    assert {"city = Bern", "comment: chest"} <= set(model.encoding.feature_names())


@pytest.mark.parametrize("each", [6, 30])
def test_nobody_is_named_where_labels_change_from_visit_to_visit(publish, each):
    source = visits(100, each).assign(
        login=surnames, disease=np.random.default_rng(0).choice(["ill", "well"], 100 * each)
    )
    assert named_in(publish(source)[1], source["login"]) == []


@pytest.mark.parametrize("sign", ["address", "heading", "traits", "target"])
def test_each_sign_of_people_is_enough_alone(publish, sign):
    rng = np.random.default_rng(0)
    source, target = (
        visits(20, 60, seed).assign(who=surnames, disease=rng.choice(["ill", "well"], 1200)) for seed in (0, 1)
    )
    columns = {
        "address": {"who": source["contact"]},
        "heading": {"who": None, "Patient No": source["who"]},
        "traits": {"born": 1950 + source["person"] % 7, "sex": source["person"] % 2},
        "target": {},
    }
    rows = source[["who", "pulse", "disease"]].assign(**columns[sign])
    assert named_in(publish(rows, target=target if sign == "target" else None)[1], source["who"]) == []


def test_a_few_people_in_a_small_target_are_not_named(publish):
    source, target = visits(100, 6).assign(login=surnames), visits(4, 8, seed=1).assign(login=surnames)
    assert named_in(publish(source, target=target)[1], target["login"]) == []


@pytest.mark.parametrize("written", [str.title, "{}@example.org".format])
def test_names_among_many_other_words_give_no_label(publish, written):
    rng = np.random.default_rng(0)
    source = visits(60, 10)
    names = surnames(source).map(written)
    others = [" ".join([*rng.choice(WORDS, 3), *(f"w{word}" for word in rng.integers(0, 500, 8))]) for _ in names]
    model, content = publish(source[["pulse", "disease"]].assign(comment=names + " " + others))
    assert named_in(content, surnames(source)) == []
    assert abs(label_read_from(model, source, {"comment": names}) - 0.5) < 0.05


def test_a_number_that_stands_for_a_person_is_no_feature(publish):
    source = visits()
    account = np.random.default_rng(0).integers(10**8, 10**9, 100)[source["person"]]
    age = 30 + source["person"] % 20 + 20 * (source["disease"] == "ill")  # it settles the label, but is a quantity
    model, _ = publish(source[["person", "disease"]].assign(account=account, age=age))
    assert model.encoding.columns == ("age",)


@pytest.mark.parametrize("id", [None, "person"])
def test_domains_that_are_people_are_not_named(publish, id, tmp_path):
    source = visits(20, 30).assign(login=surnames)
    assert named_in(publish(source, domain="login", id=id)[1], source["login"]) == []


def test_a_comparison_does_not_name_the_people_whom_it_holds_out(tmp_path, quick_ceiling):
    source = visits(20, 30).assign(login=surnames)[["login", "pulse", "disease"]]
    afield.compare(source, "disease", domain="login", methods="source", sizes=(), n_jobs=1).report(tmp_path / "c.html")
    assert named_in((tmp_path / "c.html").read_bytes(), source["login"]) == []


def test_rare_words_count_without_being_spelled(publish):
    rng = np.random.default_rng(0)
    ill = np.arange(1200) % 2
    comments = [" ".join(f"zq{word}x" for word in rng.integers(0, 500, 6) + 400 * sick) for sick in ill]
    rows = pd.DataFrame({"comment": comments, "disease": ill})
    model, content = publish(rows[:1000])
    assert len(named_in(content, (f"zq{word}x" for word in range(900)))) < 50
    assert np.mean(model.predict(rows[1000:]) == ill[1000:]) > 0.95
