"""A fit on a cluster against the same fit in memory."""

import dataclasses
import os
import signal
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clinic import patients, visits, ward_totals
from partitioned import as_folder

import afield
from afield.cluster import pieces, tasks
from afield.cluster import rows as cluster_rows

pytestmark = pytest.mark.usefixtures("small_samples")

SOURCE = patients(600).drop(columns="ward")
SOURCE.loc[::9, "disease"] = None
NEW = patients(100, seed=2)


def target_in_wards(order):
    """600 rows in wards of 10, but for a few in none. Cut in three, wards lie in one piece, at the edges, or in all."""
    rows = np.arange(600)
    wards = {"whole": rows // 10, "sorted": (rows + 5) // 10, "scattered": rows % 60}[order]
    return patients(600, seed=1).assign(ward=np.where(rows % 97 == 0, None, np.char.add("w", wards.astype(str))))


def with_totals(target):
    return {"group": "ward", "totals": ward_totals(target), "method": afield.TallyClassifier(kernel="linear")}


def assert_same(ours, theirs, tolerance=0):
    """Field by field, through dataclasses and tuples."""
    if dataclasses.is_dataclass(theirs):
        assert type(ours) is type(theirs)
        for field in dataclasses.fields(theirs):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name), tolerance)
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(theirs, float | np.ndarray):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
    else:
        assert ours == theirs


def assert_same_model(ours, theirs, rows=NEW):
    assert_same(ours.encoding, theirs.encoding)
    np.testing.assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-4)
    assert_same(ours.diagnostics, theirs.diagnostics, tolerance=0.011)  # its figures are rounded


@pytest.fixture
def passes(monkeypatch):
    """The descriptions of the passes that are run."""
    seen = []
    monkeypatch.setattr(tasks, "track", lambda items, description: seen.append(description) or items)
    return seen


def test_source_only_on_row_groups_of_a_folder(client, tmp_path, monkeypatch, passes):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 1500)
    folder = as_folder(SOURCE, tmp_path / "source", 2, row_group_size=70)
    model = afield.fit(folder, "disease", domain="city", method="source", scheduler=client)
    assert_same_model(model, afield.fit(SOURCE, "disease", domain="city", method="source"))
    assert passes.count("Summing over rows") > 1
    assert model.target_proba_ is None


@pytest.mark.parametrize("order", ["sorted", "scattered"])
def test_tally_wherever_the_groups_lie(client, order):
    target = target_in_wards(order)
    model = afield.fit(SOURCE, "disease", target=dd.from_pandas(target, 3), scheduler=client, **with_totals(target))
    in_memory = afield.fit(SOURCE, "disease", target=target, **with_totals(target))
    assert_same_model(model, in_memory)
    np.testing.assert_allclose(model.target_proba_, in_memory.target_proba_, atol=1e-4)
    assert 100 < model.estimator_.findings_.adaptation.rows < 300
    sums = pd.DataFrame(model.target_proba_).groupby(target["ward"]).sum()
    np.testing.assert_allclose(sums, ward_totals(target), atol=0.05)


def test_auto_on_several_sources_and_a_target_without_totals(client, tmp_path):
    first, second, target = SOURCE[:400], SOURCE[400:], patients(150, seed=1)
    frames = [dd.from_pandas(first, 2), second]
    model = afield.fit(frames, "disease", target=as_folder(target, tmp_path / "target"), scheduler=client)
    in_memory = afield.fit([first, second], "disease", target=target)
    assert "boosted trees" in model.estimator_.findings_.adaptation.members  # which so learnt from the same rows
    assert_same_model(model, in_memory)
    np.testing.assert_allclose(model.target_proba_, in_memory.target_proba_, atol=1e-4)


def test_sparse_words_with_labels_as_a_dask_series_and_an_empty_partition(client):
    rng = np.random.default_rng(0)
    ill = np.arange(400) % 2
    notes = [" ".join(f"w{word}" for word in rng.integers(0, 500, 16) + 150 * sick) for sick in ill]
    frame = pd.DataFrame({"note": notes, "ill": ill})
    lazy = dd.concat([dd.from_pandas(frame[:0], 1), dd.from_pandas(frame, 2)])
    model = afield.fit(lazy, lazy["ill"], method="source", scheduler=client)
    assert model.encoding.columns == ("note",)
    assert len(model.encoding.feature_names()) > 400
    assert_same_model(model, afield.fit(frame, frame["ill"], method="source"), frame)


def test_a_group_in_the_index_and_an_ignored_column_of_lists(client):
    target = target_in_wards("whole").dropna(subset="ward").sort_values("ward", kind="stable")
    known = {"ignore": "tags", **with_totals(target)}
    target["tags"] = [[city] for city in target["city"]]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(target.set_index("ward"), 3, sort=False)
    model = afield.fit(SOURCE, "disease", target=lazy, scheduler=client, **known)
    assert_same_model(model, afield.fit(SOURCE, "disease", target=target, **known))


def test_a_column_that_holds_the_labels_given_is_no_feature(client):
    rows = patients()
    with pytest.warns(afield.AfieldWarning, match="'disease' holds the very labels"):
        model = afield.fit(dd.from_pandas(rows, 2), rows["disease"].to_numpy(), method="source", scheduler=client)
    assert "disease" not in model.encoding.columns


def awkward(rows, seed):
    """Columns whose kind, scale or features no sample would show."""
    rng, row = np.random.default_rng(seed), np.arange(rows)
    return pd.DataFrame(
        {
            "y": row % 2,
            "x": (rng.normal(size=rows) + row % 2).astype(np.float32),
            "serial": row,
            "item code": np.where(row == 1, 0, row),
            "rare flag": np.isin(row, [7, 11_111]),
            "one blank": np.where(row == 12_345, np.nan, rng.random(rows)),
            "mostly blank": np.where(row % 1000 == 3, rng.random(rows), np.nan),
            "rarely filled": np.where(row % 5000 == 3, rng.choice(["a", "b"], rows), None),
            "flat in source": rng.normal(size=rows) * 30 * seed,
            "empty in source": "words" if seed else None,
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(row % 400, "D"),
            "town": np.select([row % 440 == 1, row % 420 == 2], [f"fewer{seed}", f"fifty{seed}"], "Bern"),
            "spelt": np.where(row < 8000, "ZUG", np.where(row % 10, "Zug", "Chur")),
        }
    )


def test_the_encoding_is_exact_past_its_samples(client, tmp_path):
    source, target = awkward(21_000, 0), awkward(21_000, 1).drop(columns="y")
    folders = as_folder(source, tmp_path / "source"), as_folder(target, tmp_path / "target")
    method = afield.SourceOnlyClassifier(C=1e-3)
    model = afield.fit(folders[0], "y", target=folders[1], method=method, scheduler=client)
    assert_same(model.encoding, afield.fit(source, "y", target=target, method=method).encoding)
    names = set(model.encoding.feature_names())
    assert {"item code", "rare flag", "one blank (blank)", "flat in source", "town = fifty1", "spelt = Zug"} <= names
    assert not {"serial", "town = fewer1", "empty in source"} & names


@pytest.mark.parametrize("id", [None, "person"])
def test_people_are_counted_across_pieces(client, id):
    source, target = (visits(60, 6, seed).sample(frac=1, random_state=0) for seed in (0, 1))
    arguments = {"id": id, "method": "source", "ignore": None if id else "person"}
    model = afield.fit(
        dd.from_pandas(source, 3, sort=False),
        "disease",
        target=dd.from_pandas(target, 2, sort=False),
        scheduler=client,
        **arguments,
    )
    assert_same_model(model, afield.fit(source, "disease", target=target, **arguments), target)
    assert "contact" not in model.encoding.columns


@pytest.mark.parametrize("fatal_pass", ["Encoding", "Summing over rows", "Scoring rows"])
def test_a_killed_worker_changes_nothing(client, tmp_path, monkeypatch, fatal_pass):
    target = target_in_wards("scattered")[["age", "city", "ward", "disease"]]
    arguments = {"target": as_folder(target, tmp_path / "target"), "scheduler": client, **with_totals(target)}
    if fatal_pass != "Scoring rows":
        arguments = {"method": "source", "scheduler": client}
    source = as_folder(SOURCE[["age", "city", "disease"]], tmp_path / "source")
    client.wait_for_workers(2)
    expected, killed = afield.fit(source, "disease", **arguments), []

    def kill_once(items, description):
        for item in items:
            if description.startswith(fatal_pass) and item == 1 and not killed:
                held = client.has_what()
                victim = max(held, key=lambda worker: len(held[worker]))
                killed.append(victim)
                os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)
            yield item

    monkeypatch.setattr(tasks, "track", kill_once)
    model = afield.fit(source, "disease", **arguments)
    assert killed[0] not in client.nthreads()
    np.testing.assert_array_equal(model.predict_proba(NEW), expected.predict_proba(NEW))


@pytest.mark.parametrize("has_source", [False, True])
def test_a_base_with_two_groupings_weights_and_labels(client, has_source):
    base = {"ill": "risk"}
    source = SOURCE[["age", "disease"]][:200]
    rows = np.arange(300)
    truth = patients(300, seed=1, text=False).assign(ward=rows // 10, month=rows % 3, people=1 + rows % 2)
    target = truth.assign(risk=truth["age"] / 100, disease=truth["disease"].where(rows < 30))
    totals = [pd.crosstab(truth[key], truth["disease"], truth["people"], aggfunc="sum") for key in ("ward", "month")]
    known = {"base": base, "group": ["ward", "month"], "totals": totals, "weight": "people", "target_labels": "disease"}
    parts = [dd.from_pandas(target[:100], 1), dd.from_pandas(target[100:], 2)]
    model = afield.fit(
        dd.from_pandas(source, 2) if has_source else None, "disease", target=parts, scheduler=client, **known
    )
    in_memory = afield.fit(source if has_source else None, "disease", target=target, **known)
    assert_same_model(model, in_memory, target)
    np.testing.assert_allclose(model.target_proba_, in_memory.target_proba_, atol=1e-4)


def kept_files(client):
    found = client.run(lambda dask_worker: list(Path(dask_worker.local_directory).glob("afield-*/*")))
    return [path for paths in found.values() for path in paths]


@pytest.mark.parametrize("case", ["kept", "lost", "no room"])
def test_features_are_kept_while_they_can_be_and_none_is_left(client, tmp_path, monkeypatch, case):
    source = SOURCE[["age", "city", "disease"]]
    seen = []

    def watch(items, description):
        yield from items
        seen.append((description, kept_files(client)))
        if case == "lost":
            for path in seen[-1][1]:
                path.unlink()

    monkeypatch.setattr(tasks, "track", watch)
    monkeypatch.setattr(cluster_rows, "SPARE_BYTES", np.inf if case == "no room" else 0)
    model = afield.fit(as_folder(source, tmp_path / "source", 2), "disease", method="source", scheduler=client)
    assert max(len(files) for _, files in seen) == (0 if case == "no room" else 2)
    assert ("Encoding rows again" in dict(seen)) == (case == "lost")
    assert kept_files(client) == []
    assert_same_model(model, afield.fit(source, "disease", method="source"))


def test_a_sparse_target_with_totals_learns_from_all_of_twelve_thousand_rows(client, monkeypatch):
    monkeypatch.undo()  # the samples have their real sizes
    rng = np.random.default_rng(0)
    ill = rng.integers(2, size=12_200)
    rows = pd.DataFrame({"code": rng.integers(300, size=len(ill)) + 60 * ill, "ward": np.arange(len(ill)) // 20})
    totals = pd.crosstab(rows["ward"][200:], ill[200:])
    known = {"group": "ward", "totals": totals, "kinds": {"code": "category"}, "scheduler": client}
    model = afield.fit(rows[:200], ill[:200], target=dd.from_pandas(rows[200:], 2), **known)
    assert model.encoding.sparse
    assert model.estimator_.findings_.adaptation.rows == 12_000
