import numpy as np
import pandas as pd
import pytest
from samples import shifted_blobs
from scipy import sparse

from afield import InputError, form_groups


def purity(groups, labels):
    return pd.crosstab(groups, labels).max(axis=1).sum() / len(labels)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    columns = {"age": rng.integers(20, 40, 300), "sex": rng.choice(["f", "m"], 300), "dose": rng.choice([0.1, 7], 300)}
    return pd.DataFrame({**columns, "disease": rng.choice(["ill", "well"], 300)})


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("features", [10, 60])
def test_groups_are_of_similar_rows_and_about_the_size_asked_for(form, features):
    sample = shifted_blobs(classes=3, features=features)
    similar, random = (form_groups(form(sample.new_X), label=None, size=20, by=by) for by in ("similarity", "random"))
    assert purity(similar, sample.new_y) > 0.9 > 0.55 > purity(random, sample.new_y)
    for groups in (similar, random):
        assert set(np.bincount(groups)[1:]) <= set(range(14, 28))


def test_a_column_in_large_units_does_not_take_over():
    sample = shifted_blobs(classes=3, features=10)
    X = np.column_stack([sample.new_X, 1e6 * np.random.default_rng(0).normal(size=1000)])
    assert purity(form_groups(X, label=None), sample.new_y) > 0.9


@pytest.mark.parametrize("by", ["similarity", "random"])
def test_groups_depend_on_neither_the_labels_nor_the_order(rows, by):
    groups = form_groups(rows, label="disease", by=by)
    by_label = rows.sort_values("disease")
    assert len(set(groups)) > 5
    np.testing.assert_array_equal(form_groups(by_label, label="disease", by=by), groups[by_label.index])
    np.testing.assert_array_equal(form_groups(rows.drop(columns="disease"), label=None, by=by), groups)
    X = rows[["age", "dose"]].to_numpy()
    np.testing.assert_array_equal(form_groups(X[::-1], label=None, by=by)[::-1], form_groups(X, label=None, by=by))


def test_few_or_identical_rows_make_one_group():
    assert form_groups(np.arange(10.0).reshape(5, 2), label=None).tolist() == [1] * 5
    assert form_groups(np.ones((100, 30)), label=None).tolist() == [1] * 100


def test_more_noise_gives_larger_groups(rows):
    assert (
        8 <= form_groups(rows, label="disease", epsilon=0.1).max() < form_groups(rows, label="disease", epsilon=4).max()
    )


def test_the_assignment_is_written_beside_the_rows(rows, tmp_path):
    groups = form_groups(rows, label="disease", output=tmp_path / "grouped.csv", column="batch")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "grouped.csv"), rows.assign(batch=groups))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "desease"}, "no column 'desease'"),
        ({"label": ["ill"] * 300}, "name of the column"),
        ({"size": 1}, "size must"),
        ({"by": "label"}, "no grouping by"),
        ({"column": "Age"}, "already"),
    ],
)
def test_bad_input_is_refused(rows, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        form_groups(rows, output=tmp_path / "grouped.csv", **{"label": "disease", **options})


def test_a_huge_value_that_the_scaling_sample_missed_spoils_no_group(monkeypatch):
    monkeypatch.setattr("afield.privacy.clusters.CLUSTERED_SAMPLE_ROWS", 10)
    X = np.random.default_rng(0).normal(size=(2000, 2))
    X[7, 0] = 1e30
    group = form_groups(X, label=None, size=20)
    assert pd.Series(X[:, 1]).groupby(group).var().mean() < 0.1
