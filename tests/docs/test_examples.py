"""The README's and the job pages' code, run as it is printed; and the manual's links."""

import os
import re
import runpy
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import afield
from afield.cli import app

ROOT = Path(__file__).resolve().parents[2]
JOBS = ROOT / "docs/jobs"
HERE = Path()
samples = SimpleNamespace(**runpy.run_path(str(JOBS / "samples.py")))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(page, section=""):
    """Run afield's commands and the Python of a page, or of one of its sections. Returns the names that Python set."""
    text = page.read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["cd"]:
                os.chdir(words[1])
            elif words[:1] == ["afield"]:
                result = CliRunner().invoke(app, words[1:])
                assert result.exit_code == 0, result.output
    return SimpleNamespace(**names)


def brier(risks, is_true):
    return np.mean((np.asarray(risks) - np.asarray(is_true)) ** 2)


def test_the_readme():
    python = follow(ROOT / "README.md")
    predicted = pd.read_csv("predictions.csv")
    is_ill = predicted["disease"] == "ill"
    for risks in (predicted["p_ill"], python.risks[:, 0]):
        assert brier(risks, is_ill) < 0.85 * is_ill.var()
    assert "<svg" in Path("disease.html").read_text()


def test_a_survey_and_official_results():
    truth = samples.survey(HERE)
    python = follow(JOBS / "survey.md")
    results = truth.groupby("district")["blue"].sum()
    for blue in (pd.read_csv("cells.csv")["p_blue"], python.cells[:, 0]):
        np.testing.assert_allclose((truth["people"] * blue).groupby(truth["district"]).sum(), results, atol=0.1)
        assert np.abs(blue - truth["blue"] / truth["people"]).mean() < 0.08
    by_education = truth.groupby("education")[["blue", "people"]].sum()
    for shares in (pd.read_csv("shares.csv"), python.shares):
        blue = shares[shares["class"] == "blue"].set_index("education")["share"].sort_index()
        np.testing.assert_allclose(blue, by_education["blue"] / by_education["people"], atol=0.05)


def test_keeping_a_model_current():
    is_ill = samples.monthly(HERE)
    python = follow(JOBS / "monthly.md")
    flagged = pd.read_csv("flagged.csv")
    for risks in (flagged["p_ill"], python.risks[:, 0]):
        assert brier(risks, is_ill) < 0.7 * brier(flagged["risk"], is_ill)
    assert ((flagged["prediction"] == "ill") == (flagged["p_ill"] >= 0.3)).all()
    assert flagged["reason_1"].mode()[0] == "sugar"


def test_totals_with_no_labels():
    is_faulty = samples.totals_alone(HERE) == "faulty"
    python = follow(JOBS / "totals-alone.md")
    for risks in (pd.read_csv("scored.csv")["p_faulty"], python.scored[:, 0]):
        assert brier(risks, is_faulty) < 0.6 * is_faulty.var()


def test_a_new_sites_text():
    truth = samples.text(HERE)
    python = follow(JOBS / "text-and-photos.md", "Text")
    for verdicts in (pd.read_csv("verdicts.csv")["prediction"], python.verdicts):
        assert (verdicts == truth).mean() > 0.97
    own_words = pd.DataFrame({"text": ["pangood1 pangood2 pangood3", "panbad1 panbad2 panbad3"]})
    assert afield.load("reviews.afield").predict(own_words).tolist() == ["good", "bad"]


@pytest.mark.skipif(not (find_spec("torch") and find_spec("transformers")), reason="needs afield[embed]")
def test_a_new_sites_photos():
    truth = samples.photos(HERE)
    python = follow(JOBS / "text-and-photos.md", "Photos")
    assert pd.read_csv("photos.csv")["prediction"].tolist() == truth
    assert python.classes.tolist() == truth


def test_releasing_totals_privately():
    truth = samples.private_totals(HERE)
    is_ill = truth["disease"] == "ill"
    python = follow(JOBS / "private-totals.md")
    alone = afield.fit("patients.csv", "disease", domain="hospital")
    untold = brier(alone.predict_proba("undiagnosed.csv")[:, 0], is_ill)
    for model in (afield.load("disease.afield"), python.model):
        assert brier(model.predict_proba("undiagnosed.csv")[:, 0], is_ill) < 0.95 * untold
    assert pd.read_csv("by_group.csv")[["ill", "well"]].to_numpy().sum() == len(truth)


def test_the_samples_replace_no_file(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["samples.py", "mine"])
    samples.main()
    Path("mine/survey.csv").write_text("my own")
    with pytest.raises(SystemExit):
        samples.main()
    assert Path("mine/survey.csv").read_text() == "my own"


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md"])
def test_links_outside_the_site_lead_somewhere(page):
    """`make docs` checks the others."""
    for path in re.findall(r"\]\((?!http)([^)#]+)", (ROOT / page).read_text()):
        assert (ROOT / path).exists(), path


def test_the_pages_that_the_code_names_exist():
    for module in [*(ROOT / "src").rglob("*.py"), *(ROOT / "benchmarks").glob("*.py")]:
        for path in re.findall(r"docs/[\w/-]+\.md", module.read_text()):
            assert (ROOT / path).exists(), module


def test_the_paths_that_the_architecture_names_exist():
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (ROOT / "docs/architecture.md").read_text())
    assert paths
    for path in paths:
        assert path.startswith("docs/_build") or (ROOT / path).exists() or (ROOT / "src/afield" / path).exists(), path
