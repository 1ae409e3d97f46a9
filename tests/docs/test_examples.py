"""The code in docs/examples.md, run as it is printed; and the manual's links."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import patients, ward_totals
from PIL import Image, ImageDraw
from typer.testing import CliRunner

import afield
from afield.cli import app

ROOT = Path(__file__).resolve().parents[2]
TABLE, TEXT, PHOTOS = re.findall(r"```(?:sh|python)\n(.*?)```", (ROOT / "docs/examples.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(commands):
    for command in commands.replace("\\\n", "").splitlines():
        result = CliRunner().invoke(app, shlex.split(command)[1:])
        assert result.exit_code == 0, result.output


def test_a_table_with_totals():
    source, site, later = (patients(200, seed) for seed in range(3))
    site["ward"] = np.arange(200) // 10
    source.to_csv("patients.csv", index=False)
    site.drop(columns="disease").to_csv("new_site.csv", index=False)
    ward_totals(site).to_csv("ward_totals.csv")
    later.drop(columns="disease").to_csv("next_month.csv", index=False)
    later[:50].to_csv("checked.csv", index=False)
    run(TABLE)
    np.testing.assert_allclose(
        pd.read_csv("scored.csv").groupby("ward")["p_ill"].sum(), ward_totals(site)["ill"], atol=0.05
    )
    flagged = pd.read_csv("flagged.csv")
    assert ((flagged["prediction"] == "ill") == (flagged["p_ill"] >= 0.3)).all()
    assert (flagged["prediction"] == later["disease"]).mean() > 0.8
    assert "<svg" in Path("disease.html").read_text()


def test_text_with_unlabelled_rows():
    rng = np.random.default_rng(0)

    def reviews(product):
        verdict = rng.choice(["good", "bad"], 200)
        kinds = [[f"{v}{n}" for n in range(30)] + [f"{product}{v}{n}" for n in range(15)] for v in verdict]
        text = [" ".join([*rng.choice(words, 4), *(f"w{n}" for n in rng.integers(400, size=4))]) for words in kinds]
        return pd.DataFrame({"text": text, "product": product, "verdict": verdict})

    pd.concat([reviews("book"), reviews("film")]).to_csv("reviews.csv", index=False)
    kitchen = reviews("pan")
    kitchen[["text"]].to_csv("kitchen.csv", index=False)
    names = {}
    exec(TEXT, names)
    assert (names["verdicts"] == kitchen["verdict"]).mean() > 0.97
    own_words = pd.DataFrame({"text": ["pangood1 pangood2 pangood3", "panbad1 panbad2 panbad3"]})
    assert afield.load("reviews.afield").predict(own_words).tolist() == ["good", "bad"]


@pytest.mark.skipif(not (find_spec("torch") and find_spec("transformers")), reason="needs afield[embed]")
def test_photos_knowing_nothing():
    folders = {"labelled/day/{}": "red", "labelled/night/{}": "navy", "new": "green"}
    for (folder, colour), shape, size in (
        (pair, shape, size) for pair in folders.items() for shape in ("ellipse", "rectangle") for size in (60, 75, 90)
    ):
        image, path = Image.new("RGB", (120, 120), "white"), Path(folder.format(shape), f"{shape}{size}.png")
        getattr(ImageDraw.Draw(image), shape)((20, 20, size, size), fill=colour)
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    run(PHOTOS)
    assert pd.read_csv("photos.csv")["prediction"].tolist() == ["ellipse"] * 3 + ["rectangle"] * 3


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
