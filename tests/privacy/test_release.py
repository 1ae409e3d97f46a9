import csv
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import shifted_blobs
from typer.testing import CliRunner

import afield
from afield import InputError, release_totals
from afield.cli import app
from afield.names import join_names
from afield.numerics.pooling import merge_small
from afield.privacy.noise import noise_variance
from afield.totals.groups import match_groups
from afield.totals.reading import read_totals

pytestmark = pytest.mark.filterwarnings("ignore:Exact counts give no formal guarantee")

CLASSES = ["ill", "well"]


def wards(sizes):
    """Rows whose labels alternate within each ward."""
    labels = [CLASSES[row % 2] for size in sizes.values() for row in range(size)]
    return pd.DataFrame({"ward": np.repeat(list(sizes), list(sizes.values())), "disease": labels})


def release(rows, **options):
    return release_totals(rows, **{"label": "disease", "classes": CLASSES, "group": "ward", **options})


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.mark.parametrize("classes", [CLASSES, [*CLASSES, "other"]])
def test_a_file_declares_its_noise_and_reads_back_as_released(tmp_path, classes):
    rows = wards({f"w{number}": 4 for number in range(800)})
    released = release(rows, classes=classes, output=tmp_path / "totals.csv")
    read = read_totals(tmp_path / "totals.csv", group_columns="ward", classes=classes)
    assert (read.groups, read.classes) == (released.groups, tuple(classes))
    np.testing.assert_array_equal(read.counts, released.counts)
    assert read.counts.min() < 0
    groups = match_groups(rows["ward"].to_numpy(), read, np.array(classes))
    np.testing.assert_allclose(groups.variance, noise_variance(1, len(classes)))
    assert np.mean((read.counts[:, :2] - 2) ** 2) == pytest.approx(groups.variance[0, 0], rel=0.6)


def test_all_but_the_counts_is_the_same_whatever_the_labels_and_their_order(tmp_path):
    rows = wards({"Ward 10": 3, "b": 1, "Ward 2": 30})
    outlines = []
    for variant in (rows, rows.assign(disease="well")[::-1]):
        release(variant, classes=["well", "other", "ill"], output=tmp_path / "totals.csv")
        outlines.append(pd.read_csv(tmp_path / "totals.csv").assign(well=0, other=0, ill=0))
    pd.testing.assert_frame_equal(*outlines)
    assert outlines[0]["ward"].tolist() == ["Ward 2", "Ward 10", "b"]
    assert outlines[0].columns.tolist() == ["ward", "well", "other", "ill", "added_noise"]


@pytest.mark.parametrize("options", [{}, {"exact": True}])
def test_a_release_survives_a_spreadsheet(tmp_path, options):
    rows = wards({"007": 12, "7": 14, "2024-05": 16, "1.10": 10, "=cmd()": 10, "Zürich": 4, "a;b": 6})
    released = release(rows, output=tmp_path / "totals.csv", **options)
    rewritten = {"007": "7", "2024-05": "Mai 24", "1.10": "01. Okt"}
    with (tmp_path / "totals.csv").open(encoding="utf-8") as file:
        cells = [[rewritten.get(cell, cell) for cell in row] for row in csv.reader(file)]
    assert not any(cell.startswith("=") for row in cells for cell in row)
    with (tmp_path / "saved.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows([*cells, [""] * len(cells[0])])
    read = read_totals(tmp_path / "saved.csv", group_columns="ward", classes=CLASSES)
    before, after = (match_groups(rows["ward"].to_numpy(), totals, np.array(CLASSES)) for totals in (released, read))
    assert (after.index >= 0).all()
    for field in ("index", "counts", "variance"):
        np.testing.assert_allclose(getattr(after, field), getattr(before, field))


def test_exact_counts_merge_small_groups_and_match_the_original_columns(tmp_path):
    rows = wards({"a": 4, "b": 20, "c": 6, "d | e": 12}).assign(month=5)
    with pytest.warns(afield.AfieldWarning, match="no formal guarantee"):
        released = release(rows, group=["ward", "month"], exact=True, output=tmp_path / "totals.csv")
    assert pd.read_csv(tmp_path / "totals.csv")["ward"].tolist() == ["a + c", "b", "d | e"]
    for totals in (released, read_totals(tmp_path / "totals.csv", group_columns=["ward", "month"])):
        groups = match_groups(join_names([rows["ward"], rows["month"]]), totals, np.array(CLASSES))
        assert groups.counts.tolist() == [[5, 5], [10, 10], [6, 6]]
        assert groups.index.tolist() == [0] * 4 + [1] * 20 + [0] * 6 + [2] * 12


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.integers(1, 25), min_size=1, max_size=20).map(np.array), st.integers(2, 20))
def test_merging_reaches_the_minimum_and_spares_large_groups(sizes, min_size):
    min_size = min(min_size, sizes.sum())
    pools = merge_small(sizes, min_size)
    assert np.bincount(pools, sizes).min() >= min_size
    assert len(set(pools[sizes >= min_size])) == np.sum(sizes >= min_size)


def test_a_group_of_one_class_stops_an_exact_release_and_the_advice_works(tmp_path):
    rows = wards({"a": 12, "b": 20, "c": 30})
    rows.loc[rows["ward"] == "a", "disease"] = "ill"
    with pytest.raises(InputError, match=r"'a' is all of one class.*--epsilon") as refusal:
        release(rows, exact=True, output=tmp_path / "totals.csv")
    assert not list(tmp_path.iterdir())
    size = int(re.search(r"--min-size (\d+)", str(refusal.value))[1])
    assert release(rows, exact=True, min_size=size).counts.tolist() == [[22, 10], [15, 15]]
    with pytest.raises(InputError, match="No --min-size would do"):
        release(rows.assign(disease="ill"), exact=True)


def test_rows_with_no_label_never_shrink_a_noisy_group():
    rows = wards({"a": 12})
    rows.loc[:1, "disease"] = [None, "?"]
    with pytest.raises(InputError, match="no label in 2 rows"):
        release(rows)
    assert release(rows, exact=True).counts.tolist() == [[5, 5]]
    rows.loc[:1, "ward"] = None
    assert release(rows).counts.sum() == 10


def test_labels_match_the_classes_despite_their_spelling():
    rows = pd.DataFrame({"ward": "a", "disease": ["1", "1.0", "TRUE", "0", " false"] * 2})
    assert release(rows, classes=[0, 1], exact=True).counts.tolist() == [[4, 6]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["ill", "other"]}, "holds 'well'"),
        ({"classes": ["ill"]}, "two or more"),
        ({"classes": "ill,well"}, "two or more"),
        ({"classes": ["ill", "well", "ill"]}, "different classes"),
        ({"classes": ["ill", "well", "ward"]}, "two columns named 'ward'"),
        ({"group": "Disease"}, "is the label"),
        ({"group": "floor"}, "no column 'floor'"),
        ({"epsilon": 0}, "epsilon must"),
        ({"epsilon": 1, "exact": True}, "not both"),
        ({"min_size": 5}, "goes with --exact"),
        ({"min_size": 1, "exact": True}, "at least 2"),
        ({"min_size": 13, "exact": True}, "only 12 rows"),
        ({"exact": "no"}, "True or False"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        release(wards({"a": 12}), output=tmp_path / "totals.csv", **options)
    assert not list(tmp_path.iterdir())


def test_the_whole_exchange_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = shifted_blobs(target_rows=400)
    rows = pd.DataFrame(sample.X).add_prefix("x").assign(disease=np.array(CLASSES)[sample.y])
    rows[sample.domain >= 0].to_csv("source.csv", index=False)
    rows[sample.domain < 0].to_csv("labelled.csv", index=False)
    assert command("group", "labelled.csv", "-o", "grouped.csv").exit_code == 2
    assert command("group", "labelled.csv", "--label", "disease", "-o", "grouped.csv").exit_code == 0
    words = ["release", "grouped.csv", "--label", "disease", "--classes", "ill, well", "--group", "group", "-o"]
    assert "also an input" in command(*words, "grouped.csv").stderr
    assert "further release of the same rows spends more privacy" in command(*words, "totals.csv").stderr
    pd.read_csv("grouped.csv").drop(columns="disease").to_csv("shared.csv", index=False)
    fitted = command(
        *["fit", "source.csv", "--label", "disease", "--target", "shared.csv", "--group", "group"],
        *["--totals", "totals.csv", "--method", "source", "-o", "model.afield", "--target-out", "scored.csv"],
    )
    assert fitted.exit_code == 0, fitted.stderr
    assert np.mean(pd.read_csv("scored.csv")["prediction"] == pd.read_csv("labelled.csv")["disease"]) > 0.8


def test_groups_that_differ_only_in_case_are_pointed_out():
    rows = {"ward": ["North", "north"], "disease": ["ill", "well"]}
    with pytest.warns(afield.AfieldWarning, match="'North', 'north' differ only in case"):
        release_totals(rows, label="disease", classes=["ill", "well"], group="ward")
