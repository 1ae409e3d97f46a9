"""The formats that the manual lists, read from its pages. Those of tables' files are in tests/tables/test_files.py."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from sklearn.datasets import dump_svmlight_file

import afield
from afield.embedding.photos import list_photos, open_photo

DOCS = Path(__file__).resolve().parents[2] / "docs"
LABELS = np.arange(40) % 2
X = np.random.default_rng(0).normal(LABELS[:, None], size=(40, 2)).round(3)
FRAME = pd.DataFrame(X, columns=["a", "b"])


def listed(page, passage, item=r"`(\.[\w.]+)`"):
    items = re.findall(item, re.search(passage, (DOCS / page).read_text(), re.DOTALL)[0])
    assert items
    return items


@pytest.fixture(scope="module")
def model():
    return afield.fit(FRAME, LABELS, method="source")


@pytest.mark.parametrize("name", listed("jobs/text-and-photos.md", r"JPEG.*? are read", r"[A-Z]\w+"))
def test_photos(name, tmp_path):
    path = tmp_path / f"photo.{name.lower()}"
    Image.new("L" if name == "PGM" else "RGB", (16, 16), "grey").save(path)
    assert list_photos(tmp_path, flat=False)["path"].tolist() == [path]
    np.testing.assert_allclose(np.asarray(open_photo(path)), 128, atol=3)


@pytest.mark.parametrize("ending", listed("reference/tables.md", r"svmlight \(.*?\)"))
def test_svmlight_files(ending, tmp_path):
    path = tmp_path / f"rows{ending}"
    dump_svmlight_file(X, LABELS, str(path))
    np.testing.assert_allclose(
        afield.fit(path, "label", method="source").predict_proba(path),
        afield.fit(X, LABELS, method="source").predict_proba(X),
        atol=1e-6,
    )


@pytest.mark.parametrize("ending", listed("reference/dask.md", r"Every .*? file counts"))
def test_a_folders_files(ending, model, tmp_path):
    FRAME.to_parquet(tmp_path / f"part{ending}")
    np.testing.assert_allclose(model.predict_proba(tmp_path), model.predict_proba(FRAME))


@pytest.mark.parametrize("rows", [pa.table(FRAME), FRAME.to_dict("list")], ids=["Arrow", "columns"])
def test_tables_in_memory(rows, model):
    np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(FRAME))
