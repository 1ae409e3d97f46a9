"""Files that earlier releases wrote. If one stops opening, mend the code: never the file."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import afield
from afield.model.inspection import inspect_file
from afield.model.saved_classes import FORMS

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.afield"))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_fixture_opens_and_predicts_as_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    model = afield.load(path)
    assert model.classes_.tolist() == expected["classes"] == inspect_file(path).data["classes"]
    assert np.ptp(expected["proba"], axis=0).max() > 0.05
    np.testing.assert_allclose(model.predict_proba(expected["rows"]), expected["proba"], atol=1e-6)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_fixture_can_be_saved_again_even_over_itself(path, tmp_path):
    copy = tmp_path / path.name
    copy.write_bytes(path.read_bytes())
    afield.load(copy).save(copy)
    assert inspect_file(copy).data["holds"] == inspect_file(path).data["holds"]


def test_every_form_is_in_some_fixture():
    covered = set()
    for path in FIXTURES:
        with zipfile.ZipFile(path) as archive:
            covered.update(re.findall(r'"form": "([^"]+)"', archive.read("model.json").decode()))
    assert covered == set(FORMS), "add a recipe to make_fixtures.py, and run it"
