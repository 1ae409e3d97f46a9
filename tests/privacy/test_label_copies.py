import numpy as np
import pandas as pd
import pytest

from afield import InputError, release_totals
from afield.messages import gather_messages

pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")

NUMBERS = np.arange(600)
ILL = NUMBERS % 3 == 0
ROWS = pd.DataFrame({"ward": NUMBERS // 50, "disease": np.where(ILL, "ill", "well")})
LABELS = ROWS["disease"]


def messages_of(rows, group):
    with gather_messages() as messages:
        release_totals(rows, label="disease", classes=["ill", "well"], group=group)
    return messages


@pytest.mark.parametrize("label", ["disease", LABELS, LABELS.to_numpy()], ids=["name", "series", "array"])
@pytest.mark.parametrize(
    "group",
    ["disease", ["ward", "disease"], LABELS, LABELS.tolist()],
    ids=["name", "one of two", "series", "list"],
)
def test_the_labels_own_column_is_refused_however_it_is_given(tmp_path, label, group):
    with pytest.raises(InputError, match="'disease' is the label"):
        release_totals(ROWS, label=label, classes=["ill", "well"], group=group, output=tmp_path / "totals.csv")
    assert not list(tmp_path.iterdir())


def test_labels_from_outside_the_table_are_refused_as_groups():
    with pytest.raises(InputError, match="is the label"):
        release_totals(ROWS[["ward"]], label=LABELS, classes=["ill", "well"], group=LABELS)


@pytest.mark.parametrize("group", ["code", ["ward", "code"]], ids=str)
@pytest.mark.parametrize(
    "code",
    [LABELS, 1 + ILL, ILL ^ (NUMBERS % 35 == 0), np.where(ILL, 1 + NUMBERS % 2, 0)],
    ids=["copy", "recoded", "3% wrong", "finer"],
)
def test_a_column_that_matches_the_label_is_named_and_no_guarantee_is_claimed(code, group):
    (message,) = messages_of(ROWS.assign(code=code), group)
    assert message.is_warning
    assert "'code'" in message.text
    assert "'ward'" not in message.text


@pytest.mark.parametrize(
    "code",
    [NUMBERS // 50, NUMBERS, 0, NUMBERS // 100 + 10 * ILL],
    ids=["wards", "groups of one", "one group", "a dozen pure clusters"],
)
def test_ordinary_groups_get_no_warning(code):
    assert not any(message.is_warning for message in messages_of(ROWS.assign(code=code), "code"))
