import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afield.names import find_name, join_names, match_names


@pytest.mark.parametrize(
    ("name", "known"),
    [
        (" North  Ward", "north ward"),
        ("North\xa0Ward", "North Ward"),
        ("Zu\u0308rich", "ZÜRICH"),
        (1.0, "1"),
        ("1.0", 1),
        ("1,0", 1),
        ("-2.50", -2.5),
        ("TRUE", 1),
        (False, "0"),
        ("NA", "na"),
        ("blood_pressure", "Blood Pressure"),
        ("St Mary\u2019s", "St Mary's"),
        *((date, "2024-01-31") for date in ("2024/1/31", "31.01.2024", "31 Jan 2024", "January 31, 2024")),
        (("North", 5.0), "north | 5"),
        (pd.Timestamp("2024-05-01"), "2024-05-01"),
        (datetime.date(2024, 5, 1), "2024-05-01 00:00:00"),
    ],
)
def test_spellings_of_one_name_match(name, known):
    assert find_name(name, ["other", known]) == 1
    assert find_name(known, ["other", name]) == 1


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("007", 7),
        ("10", "1"),
        ("1_10", "11_0"),
        ("01/02/2024", "2024-02-01"),
        ("1,000", 1),
        (np.nan, "NA"),
        (np.nan, "nan"),
        (None, "None"),
        ("", ""),
        ("12345678901234567890", "12345678901234567891"),
        (("a | b", "c"), ("a", "b | c")),
    ],
)
def test_different_names_do_not_match(name, known):
    assert find_name(name, [known]) is None


def test_names_that_would_collide_match_only_as_written():
    assert match_names(["AB", "ab", "Ab", "c"], ["ab", "AB", "C"]).tolist() == [1, 0, -1, 2]
    assert match_names(["1.1", "1.10", "x"], ["1.10", "X"]).tolist() == [-1, 0, 1]
    assert match_names(["ab", "AB"], ["Ab"]).tolist() == [-1, -1]


def test_several_columns_give_one_name():
    joined = join_names([["N", "N", None, "S", "N"], np.array([1.0, 2, 1, np.nan, 1])])
    assert joined.tolist() == ["N | 1", "N | 2", None, None, "N | 1"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text("aAb 01.", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True), st.randoms())
def test_every_name_finds_itself_whatever_the_others(names, random):
    known = random.sample(names, len(names))
    assert [known[position] for position in match_names(names, known)] == names
