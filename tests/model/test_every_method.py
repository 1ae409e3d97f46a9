"""What must hold of every named method's file and report: they predict the same, and give away no target row."""

import html
import re
import subprocess
import sys
import warnings
import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import get_tags

import afield
from afield.fitting.methods import METHODS, NEED_SOURCE_ROWS, estimator_class
from afield.io.reading import read_table
from afield.model.archive import Packer, read_archive
from afield.numerics.matrices import dense

ROWS = 100
CANARY_ROWS = 4  # one short of the number that lets a word or category into a model
CANARY_TEXTS = ["zebrafinch", "okapi", "quokka", "98765"]  # a word, a category, a small group's name and a value
LAYOUTS = {"dense": ["a", "b", "c", "d", "e", "f", "job"], "sparse": ["a", "b", "c", "d", "e", "f", "job", "notes"]}
CASES = [(method, layout) for method in METHODS for layout in LAYOUTS]


def people(seed):
    """Rows whose classes no plane separates, so that methods which can use a kernel do."""
    rng = np.random.default_rng(seed)
    ill = rng.permutation(ROWS) < 45
    rows = pd.DataFrame(rng.normal(0.2 * seed, np.where(ill, 0.5, 2)[:, None], (ROWS, 6)), columns=list("abcdef"))
    rows["job"] = rng.choice(["nurse", "clerk", "cook"], ROWS)
    rows["notes"] = [" ".join(f"w{word}" for word in rng.integers(0, 40, 8) + 5 * is_ill) for is_ill in ill]
    return rows, np.where(ill, "ill", "well")


def target_with_canaries():
    rows, truth = people(1)
    rows["ward"] = [f"ward {place // 12}" for place in rows[list("abcdef")].abs().sum(axis=1).rank().astype(int)]
    rows.loc[: CANARY_ROWS - 1, "notes"] += " zebrafinch"
    rows.loc[: CANARY_ROWS - 1, "job"] = "okapi"
    rows.loc[:8, "ward"] = "quokka"
    rows.loc[0, "f"] = 98765.4321
    return rows, truth


TARGET, TRUTH = target_with_canaries()


def fit(method, layout, **options):
    source, labels = people(0)
    estimator = estimator_class(method)() if isinstance(method, str) else method
    columns = ["job", "notes"] if get_tags(estimator).input_tags.positive_only else LAYOUTS[layout]
    if getattr(estimator, "needs_target_labels", False):
        options["target_labels"] = np.where(np.arange(ROWS) < 30, TRUTH, None)
    options.setdefault("keep_source_rows", True)  # the models that hold the most
    with warnings.catch_warnings(action="ignore", category=afield.AfieldWarning):
        return afield.fit(
            source[columns],
            labels,
            domain=np.arange(ROWS) % 2,
            target=TARGET,
            group="ward",
            totals=pd.crosstab(TARGET["ward"], TRUTH),
            kinds={"job": "category"} | ({"notes": "text"} if "notes" in columns else {}),
            method=method,
            **options,
        )


fitted = cache(fit)


def saved_arrays(path):
    """Every array of numbers in a model file, with sparse ones made dense."""
    found = []

    class Collector(Packer):
        def pack(self, value):
            if np.ndim(getattr(value, "shape", None)) == 1 and value.ndim and value.dtype.kind == "f":
                found.append(dense(value).astype(float))
            return super().pack(value)

    Collector().pack(read_archive(path))
    return found


def held_target_rows(model, path):
    """Which target rows' six numbers the file has: at any length, and under any scaling that the file records."""
    features = dense(model.encoding.transform(read_table(TARGET)))
    arrays = saved_arrays(path)
    vectors = [array[:6] for array in arrays if array.shape == features.shape[1:]]
    tables = [side for array in arrays if array.ndim == 2 for side in (array, array.T) if side.shape[1] >= 6]
    stored = directions(np.vstack([np.ones(6), *vectors, *(table[:, :6] for table in tables)]))
    stored = stored[np.abs(stored).min(axis=1) > 1e-4]  # a direction along an axis would match by chance
    views = [(features[:, :6] - centre) * factors for centre in [0, *vectors] for factors in [1, *vectors]]
    return np.any([(directions(view) @ stored.T).max(axis=1) > 1 - 1e-10 for view in views], axis=0)


def directions(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-100)


def canaries_in(text):
    return [canary for canary in CANARY_TEXTS if re.search(rf"(?<![\d.]){canary}", text.lower())]


def manifest(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("model.json").decode()


@pytest.mark.parametrize(("method", "layout"), CASES)
def test_the_file_holds_nothing_planted_in_the_target(tmp_path, method, layout):
    model, path = fitted(method, layout), tmp_path / "m.afield"
    model.save(path)
    assert canaries_in(manifest(path)) == []
    assert not any(canary.encode("utf-32-le") in path.read_bytes() for canary in CANARY_TEXTS)
    assert not held_target_rows(model, path).any()
    assert "target rows" not in model.predictor.holds()

    numbers = np.concatenate([array.ravel() for array in saved_arrays(path)])
    predictions = np.concatenate([model.predict_proba(TARGET), model.target_proba_])[:, 0]
    telling = predictions[np.abs(predictions - predictions.round(3)) > 1e-6]  # aggregates are rounded
    assert not np.isin([*telling, *telling.astype(np.float32), *TARGET["f"]], numbers).any()


@pytest.mark.parametrize("method", METHODS)
def test_the_report_holds_nothing_planted_in_the_target(tmp_path, method, figures_as_text):
    fitted(method, "sparse").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    text = html.unescape(re.sub(r"<[^>]*>", " ", page))
    assert f"“{method}”" in text
    assert canaries_in(text) == []
    assert not re.search(r"ward \d", text)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_search_does_find_target_rows_where_the_exact_kernel_is_asked_for(tmp_path, layout):
    model = fit(afield.MultiSourceTransferSVM(kernel="rbf"), layout, exact_kernel=True)
    model.save(tmp_path / "m.afield")
    assert held_target_rows(model, tmp_path / "m.afield").sum() > ROWS / 2
    assert "target rows" in model.predictor.holds()


def test_the_search_does_find_words_and_categories_that_five_target_rows_have(tmp_path):
    source, labels = people(0)
    target = pd.concat([TARGET, TARGET.head(1)])
    afield.fit(source, labels, target=target, kinds={"notes": "text"}, method="source").save(tmp_path / "m.afield")
    assert canaries_in(manifest(tmp_path / "m.afield")) == ["zebrafinch", "okapi"]


PREDICT_ELSEWHERE = """
import pathlib, sys
import numpy, afield
folder = pathlib.Path(sys.argv[1])
for path in folder.glob("*.afield"):
    numpy.save(path.with_suffix(".npy"), afield.load(path).predict_proba(folder / "rows.parquet"))
print(*sorted({"afield.learners", "sklearn", "numba", "matplotlib"} & set(sys.modules)))
"""


def test_another_process_predicts_the_same_with_no_learner_imported(tmp_path):
    people(2)[0].to_parquet(tmp_path / "rows.parquet")
    for method, layout in CASES:
        fitted(method, layout).save(tmp_path / f"{method}-{layout}.afield")
    run = subprocess.run([sys.executable, "-c", PREDICT_ELSEWHERE, tmp_path], capture_output=True, text=True)
    assert (run.returncode, run.stdout.split()) == (0, []), run.stderr
    for method, layout in CASES:
        here = fitted(method, layout).predict_proba(tmp_path / "rows.parquet")
        assert np.array_equal(np.load(tmp_path / f"{method}-{layout}.npy"), here), (method, layout)


@pytest.mark.parametrize("method", METHODS)
def test_fitting_again_writes_the_same_bytes_and_by_default_holds_source_rows_only_if_it_must(tmp_path, method):
    first = fitted(method, "dense")
    again = fit(method, "dense", keep_source_rows=False)
    assert again.predictor.holds() == ({"source rows"} if method in NEED_SOURCE_ROWS else set())
    if "keep_source_rows" in first.estimator_.get_params():
        again = fit(method, "dense")
    first.save(tmp_path / "first")
    afield.Model(replace(again.contents, keep_source_rows=True)).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
