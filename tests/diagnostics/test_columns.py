"""Input that only the user can put right."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import WORDS
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.diagnostics.column_changes import ChangeCheck
from afield.io.reading import read_table


def table(seed, rows=600, prevalence=0.5):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < prevalence
    return pd.DataFrame(
        {
            "age": rng.normal(50 + 10 * ill, 9).round(),
            "pulse": rng.normal(70 + 10 * ill, 9),
            "smoker": (rng.random(rows) < 0.05 + 0.2 * ill).astype(int),
            "district": rng.choice(["007", "012", "345", "678"], rows),
            "job": rng.choice(["cook", "nurse", "vet"], rows),
            "seen": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 99, rows), "D"),
            "disease": ill,
        }
    )


SOURCE = table(0)
NEW = table(1)
# The column, its new cells, what is found, and whether a fit then leaves it out.
CHANGES = [
    ("age", NEW["age"] * 12, "units", True),
    ("pulse", NEW["pulse"] / 60, "units", True),
    ("smoker", NEW["smoker"] + 1, "codes", True),
    ("smoker", 2 - NEW["smoker"], "codes", True),
    ("pulse", np.nan, "blank", False),
    ("job", None, "blank", False),
    ("seen", "", "blank", False),
    ("district", NEW["district"].astype(int), "leading zeros", False),
    ("job", NEW["job"].replace("cook", "chef"), "unknown categories", False),
    ("job", NEW["job"].str[0], "unknown categories", True),
]


def fit(source=SOURCE, **arguments):
    with warnings.catch_warnings(action="ignore", category=afield.AfieldWarning):
        return afield.fit(source, "disease", method="source", **arguments)


def named(findings):
    return [(finding.column, finding.kind) for finding in findings]


def warned_of(call, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments)
    return named(finding for warning in caught for finding in getattr(warning.message, "findings", ()))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.afield"
    fit().save(path)
    return path


@pytest.mark.parametrize(("column", "cells", "kind", "is_left_out"), CHANGES)
def test_fit_predict_and_evaluate_find_the_same_change(saved, column, cells, kind, is_left_out):
    rows, model = NEW.assign(**{column: cells}), afield.load(saved)
    assert named(model.check(rows)) == [(column, kind)]
    assert warned_of(model.predict, rows) == warned_of(afield.evaluate, model, rows, "disease") == [(column, kind)]
    adapted = fit(target=rows)
    assert named(adapted.diagnostics.column_findings) == [(column, kind)]
    assert (column not in adapted.encoding.columns) == is_left_out


def test_a_recoded_column_does_no_harm_at_fit():
    rows = NEW.assign(age=NEW["age"] * 12)
    np.testing.assert_allclose(fit(target=rows).predict_proba(rows), fit(ignore="age").predict_proba(rows), atol=1e-6)


def test_the_only_column_stays_even_if_recoded():
    assert fit(SOURCE[["age", "disease"]], target=NEW[["age"]] * 12).encoding.columns == ("age",)


@pytest.mark.parametrize("rows", [1, 20, 50, 3000])
def test_sound_rows_give_no_finding_even_of_one_class(saved, rows):
    model = afield.load(saved)
    assert [model.check(table(seed, rows, prevalence=seed % 3 / 2)) for seed in range(2, 14)] == [[]] * 12


@pytest.mark.parametrize(("blank_batches", "expected"), [(range(3), []), (range(3, 10), [("pulse", "blank")])])
def test_every_batch_counts_alike(saved, blank_batches, expected):
    model = afield.load(saved)
    check = ChangeCheck(model.encoding, model.contents.profiles)
    for batch in range(10):
        check.add(read_table(NEW.assign(pulse=np.nan) if batch in blank_batches else NEW))
    assert named(check.findings("the input")) == expected


def test_the_predict_command_warns_once(saved, tmp_path):
    NEW.assign(age=NEW["age"] * 12).to_csv(tmp_path / "rows.csv", index=False)
    assert CliRunner().invoke(app, ["predict", str(saved), str(tmp_path / "rows.csv")]).stderr.count("'age'") == 1


def test_a_file_from_before_profiles_still_finds_unknown_categories():
    model = afield.load(Path(__file__).parents[1] / "model" / "fixtures" / "categories.afield")
    assert named(model.check({"smoker": ["Y", "N"] * 10})) == [("smoker", "unknown categories")]


@pytest.mark.parametrize("prevalence", [0.5, 0.1])
@pytest.mark.parametrize(("agreement", "is_found"), [(1, True), (0.97, True), (0.85, False)])
def test_a_column_or_word_that_gives_the_label_away_is_found(prevalence, agreement, is_found):
    rng = np.random.default_rng(0)
    source = table(0, 3000, prevalence)
    treated = source["disease"] ^ (rng.random(3000) > agreement)
    notes = [" ".join([*rng.choice(WORDS, 6), "insulin" * flag]) for flag in treated]
    source = source.assign(dose=treated * source["pulse"], ward=np.where(treated, source["job"], "home"), notes=notes)
    expected = [(column, "gives label away") for column in ("dose", "ward", "notes") if is_found]
    assert named(fit(source.sort_values("disease")).diagnostics.column_findings) == expected
