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
EXAMPLES = (ROOT / "docs/examples.md").read_text()
TABLE, MONTHLY, SURVEY, TEXT, PHOTOS = re.findall(r"```(?:sh|python)\n(.*?)```", EXAMPLES, re.DOTALL)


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


def test_your_own_model_updated_every_month():
    rng = np.random.default_rng(0)
    for month in ("january", "february", "march"):
        rows = pd.DataFrame(rng.normal(size=(800, 2)), columns=["known", "missed"]).assign(ward=np.arange(800) // 5)
        is_ill = rows["known"] + 2 * rows["missed"] + rng.logistic(size=800) > 0
        rows.assign(risk=1 / (1 + np.exp(1 - rows["known"]))).to_csv(f"{month}.csv", index=False)
        pd.crosstab(rows["ward"], np.where(is_ill, "ill", "well")).to_csv(f"{month}_totals.csv")
    run(MONTHLY)
    scored = pd.read_csv("march_scored.csv")
    assert np.mean((scored["p_ill"] - is_ill) ** 2) < 0.7 * np.mean((scored["risk"] - is_ill) ** 2)


def test_a_survey_and_a_poststratification_frame():
    rng = np.random.default_rng(0)
    levels = {"district": [f"D{n}" for n in range(25)], "age": [25, 45, 70], "education": ["school", "degree"]}
    frame = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    frame["people"] = rng.integers(50, 500, len(frame))
    blue = 1 / (1 + np.exp((frame["age"] - 45) / 20 + (frame["education"] == "school") - 0.5))
    survey = frame.sample(600, replace=True, random_state=0).drop(columns="district")
    survey.assign(vote=np.where(rng.random(600) < blue[survey.index] + 0.1, "blue", "red")).to_csv(
        "survey.csv", index=False
    )
    votes = rng.binomial(frame["people"], blue)
    wide = frame.assign(blue=votes, red=frame["people"] - votes).groupby("district")[["blue", "red"]].sum()
    long = wide.reset_index().melt("district", var_name="party", value_name="votes")
    pd.concat([long.assign(office="Mayor"), long.assign(office="Sheriff", votes=9)]).to_csv("results.csv", index=False)
    frame = frame[:120]
    frame.to_csv("frame.csv", index=False)
    names = {}
    exec(SURVEY, names)
    expected = (frame["people"] * names["cells"][:, 0]).groupby(frame["district"]).sum()
    np.testing.assert_allclose(expected, wide["blue"][expected.index], atol=0.1)
    assert np.abs(names["cells"][:, 0] - blue[:120]).mean() < 0.07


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
