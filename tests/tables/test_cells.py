"""Numbers and dates as people write them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import afield
from afield.io.dates import read_dates
from afield.io.numbers import parse_numbers, read_numbers
from afield.io.options import Reading
from afield.io.reading import read_table

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def column(values, **reading):
    return read_table({"x": values}, reading=Reading(**reading)).column("x")


@pytest.mark.parametrize(
    ("text", "number"),
    {
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1\u202f234,5": 1234.5,
        "1'234.5": 1234.5,
        "12,34,567": 1234567,
        "1.234.567": 1234567,
        "0,125": 0.125,
        ".7": 0.7,
        "(3.5)": -3.5,
        "3.5-": -3.5,
        "\u22122": -2,
        "-€1,50": -1.5,
        "35 %": 35,
        "1,5E-03": 0.0015,
        "\uff11\uff12": 12,
        "1,2,3": np.nan,
        "1 2": np.nan,
        "31.01.2024": np.nan,
        "1-2": np.nan,
        "<5": np.nan,
    }.items(),
)
def test_a_number_that_shows_its_own_form(text, number):
    values, ambiguous = parse_numbers(pa.array([text]), None)
    np.testing.assert_equal(values[0], number)
    assert not ambiguous.any()


def test_an_ambiguous_number_follows_its_column_and_then_its_file():
    assert parse_numbers(pa.array(["1,234", "2,5"]), ".")[0].tolist() == [1.234, 2.5]
    assert parse_numbers(pa.array(["1,234", "12"]), ".")[0].tolist() == [1234, 12]
    assert parse_numbers(pa.array(["1.234", "12"]), ",")[0].tolist() == [1234, 12]
    assert parse_numbers(pa.array(["1,234", "12"]), None)[1].tolist() == [True, False]


@quick
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=6),
    st.integers(0, 4),
    st.sampled_from([",.", ".,", " ,", "'.", "_.", "_,"]),
)
def test_any_number_reads_back_in_any_convention(digits, places, marks):
    numbers = [value / 10**places for value in digits]
    written = [f"{value:,.{places}f}".translate(str.maketrans(",.", marks)).replace("_", "") for value in numbers]
    assert read_numbers(column(written, decimal=marks[1])).tolist() == numbers


def test_codes_for_unknown():
    values = read_numbers(column(["1", "?", "N/A", "999.0", "refused", "-"]), ["999", "Refused"])
    np.testing.assert_equal(values, [1, *[np.nan] * 5])
    np.testing.assert_equal(read_numbers(column([1, 999]), ["999"]), [1, np.nan])
    with pytest.raises(afield.InputError, match="row 2 of column 'x' is 'inf'"):
        read_numbers(column([1, np.inf]))


@quick
@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S+02:00", "%d/%m/%Y %T", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %T", "%B %d, %Y %T"]),
)
def test_any_moment_reads_back_in_any_form(moments, form):
    written = column([moment.strftime(form) for moment in moments], day_first=form.startswith("%d"))
    expected = [(moment.replace(microsecond=0) - datetime(1970, 1, 1)).total_seconds() for moment in moments]
    assert read_dates(written).tolist() == expected


def test_a_zoned_timestamp_reads_as_its_text_does():
    moments = pd.Series(pd.to_datetime(["2024-06-01 08:30", None])).dt.tz_localize("Asia/Kolkata")
    np.testing.assert_equal(read_dates(column(moments)), read_dates(column(["2024-06-01 08:30:00+05:30", ""])))
