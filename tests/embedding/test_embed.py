"""Everything round the pretrained model, which is replaced here by one that needs no PyTorch."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import afield
from afield.cli import app

pytestmark = pytest.mark.usefixtures("stand_in_models")


class MeanColour:
    def __init__(self, name, device):
        pass

    def __call__(self, photos):
        return np.array([np.asarray(photo).mean(axis=(0, 1)) for photo in photos])


class LetterCounts(MeanColour):
    texts_cut = 0

    def __call__(self, texts):
        return np.array([[text.count("a"), text.count("b"), 1.0] for text in texts])


@pytest.fixture
def stand_in_models(monkeypatch):
    module = SimpleNamespace(PhotoEncoder=MeanColour, TextEncoder=LetterCounts)
    monkeypatch.setitem(sys.modules, "afield.embedding.pretrained", module)


def draw_photos(folder, paths):
    rng = np.random.default_rng(0)
    for path in paths:
        colour = np.array([200, 20, 20] if "red" in path else [20, 20, 200]) + rng.integers(0, 40, 3)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), tuple(colour.tolist())).save(folder / path)
    return folder


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize("domain", [[], ["--domain", "domain"]])
def test_the_tables_go_into_fit_and_predict_as_they_are(tmp_path, domain):
    names = [f"{place}/{label}/my photo of it {n}.png" for place in "ab" for label in ("red", "blue") for n in range(9)]
    run("embed", draw_photos(tmp_path / "known", names), "-o", tmp_path / "known.parquet")
    new = run("embed", draw_photos(tmp_path / "new", ["red.png", "1.png"]), "-o", tmp_path / "new.parquet", "--json")
    assert json.loads(new.stdout)["rows"] == 2
    run("fit", tmp_path / "known.parquet", "--label", "label", *domain, "--method", "source", "-o", tmp_path / "m")
    run("predict", tmp_path / "m", tmp_path / "new.parquet", "-o", tmp_path / "out.csv")
    predicted = pd.read_csv(tmp_path / "out.csv")
    assert predicted[["file", "prediction"]].to_numpy().tolist() == [["1.png", "blue"], ["red.png", "red"]]
    assert afield.load(tmp_path / "m").diagnostics.features == 3


def test_features_of_another_model_are_refused(tmp_path):
    folder = draw_photos(tmp_path, [f"{label}/{n}.png" for label in ("red", "blue") for n in range(9)])
    model = afield.fit(afield.embed(folder), label="label", method="source")
    with pytest.raises(afield.InputError, match="dinov2-small_000"):
        model.predict(afield.embed(folder, model="someone/other"))


def test_unreadable_photos_are_named_and_the_rest_keep_their_own_features(tmp_path):
    draw_photos(tmp_path, ["a red.png", "c.png", "e.png", "f red.png"])
    (tmp_path / "b.jpg").write_text("not a photo")
    (tmp_path / "c.png").write_bytes((tmp_path / "c.png").read_bytes()[:45])
    (tmp_path / "d.jpg").touch()
    with pytest.warns(afield.AfieldWarning, match=r"'b\.jpg', 'c\.png', 'd\.jpg'"):
        table = afield.embed(tmp_path, batch_size=2)
    assert list(table["file"]) == ["a red.png", "e.png", "f red.png"]
    features = table.drop(columns="file").to_numpy()
    assert features.argmax(axis=1).tolist() == [0, 2, 0]
    assert np.allclose(np.linalg.norm(features, axis=1), 1)


def test_texts_keep_their_order_and_their_other_columns(tmp_path):
    (tmp_path / "t.csv").write_text("id;Review\n007;a\n008;bbb aa\n009;\n010;a\n011;bb\n")
    run("embed", tmp_path / "t.csv", "--text", "review", "--batch-size", 2, "-o", tmp_path / "t.parquet")
    table = pd.read_parquet(tmp_path / "t.parquet")
    assert list(table["id"]) == ["007", "008", "009", "010", "011"]
    features = table.iloc[:, 2:].to_numpy()
    assert np.allclose(features[:, :2] / features[:, 2:], [[1, 0], [2, 3], [0, 0], [1, 0], [0, 2]])
    with pytest.raises(afield.InputError, match="already has"):
        afield.embed(table, text="review")


@pytest.mark.filterwarnings("ignore:.*the label away")
def test_embedded_text_fits_as_the_original_file_would(tmp_path):
    rows = [f"{'ab'[n % 2] * (n % 5 + 1)} is what I say {n};{n % 2};{n % 7},5;1.{n % 9}00" for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["review;good;price;sold", *rows]))
    table = afield.embed(tmp_path / "t.csv", tmp_path / "t.parquet", text="review")
    model = afield.fit(tmp_path / "t.parquet", label="good", method="source")
    assert model.diagnostics.features == 5
    assert list(model.predict(table)) == [0, 1] * 20


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("absent", {}, "no folder or file"),
        ("t.csv", {}, "--text"),
        ("t.csv", {"text": "body"}, "no column 'body'"),
        ("t.csv", {"text": "review", "batch_size": 0}, "batch_size"),
        ("t.csv", {"text": "review", "output": "out.csv"}, r"\.parquet"),
        ("t.parquet", {"text": "review", "output": "t.parquet"}, "also an input"),
        (".", {}, "None of the photos"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, source, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("review,good\nfine,1\n")
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(afield.InputError, match=cause):
        afield.embed(source, **options)


def test_without_pytorch_the_command_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "afield.embedding.pretrained")
    monkeypatch.setitem(sys.modules, "torch", None)
    arguments = ["embed", str(draw_photos(tmp_path, ["a.png"])), "-o", str(tmp_path / "f.parquet")]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2
    assert "afield[embed]" in result.stderr
