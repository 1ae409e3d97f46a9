import csv
import warnings

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afield import AfieldWarning, InputError
from afield.names import join_names
from afield.totals.groups import match_groups
from afield.totals.reading import read_totals

pytestmark = pytest.mark.filterwarnings("error::afield.AfieldWarning", "error::RuntimeWarning")

GROUP = np.repeat(["NA", "007", "7"], [10, 20, 40])
CLASSES = ("ill", "well")
COUNTS = [[3, 7], [5, 15], [30, 10]]
WIDE = pd.DataFrame(COUNTS, pd.Index(["NA", "007", "7"], name="ward"), CLASSES)
LONG = WIDE.rename_axis(columns="disease").stack()


def matched(totals, group=GROUP, classes=CLASSES, group_columns=("ward",)):
    read = read_totals(totals, group_columns=group_columns, classes=classes, label="disease")
    return match_groups(group, read, np.array(classes))


def assert_counts(groups, counts=COUNTS):
    np.testing.assert_allclose(groups.counts[pd.unique(groups.index)], counts)
    assert not groups.variance.any()


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "totals.csv"
        path.write_text(text.replace("/", "\n"), encoding="utf-8")
        return path

    return save


@pytest.mark.parametrize("group_columns", [("ward",), ()])
@pytest.mark.parametrize(
    "text",
    [
        "ward,ill,well/NA,3,7/007,5,15/7,30,10",
        ",Well, ILL /7,10,30/NA,7,3/007,15,5",
        "Outcomes by ward,,/,,/Ward,ill,well/NA,3,7/,,/007,5,15/7,30,10/Source: the registry, 1 May,/* means few,,",
        "ward,ill,well,Total/NA,3,7,10/007,5,15,20/7,30,10,40/Total,38,32,70",
        "ward,ill,well/All wards,38,32/NA,3,7/007,5,15/7,30,10",
        "ward,ill,well/NA,3,7/007,5,15/7,30,10/,38,32",
        "ward,region,ill,well,notes/NA,North,3,7,/007,North,5,15,late/7,South,30,10,",
        "ward;ill;well/NA;0,3;0,7/007;0,25;0,75/7;0,75;0,25",
        "ward,ill,well,Total/NA,30%,70%,100%/007,25 %,75 %,100%/7,75%,25%,100%",
        "ward,ill (%),well (%)/NA,30,70/007,25,75/7,75,25",
        "ward,n_ill,n_well,% ill/NA,3,7,30/007,5,15,25/7,30,10,75",
        "ward,ill,well,rate/NA,3,7,0.3/007,5,15,0.25/7,30,10,0.75",
        "ward,Total ill,Total well,Total/NA,3,7,10/007,5,15,20/7,30,10,40",
        "ward,ill,well/NA,3 (30%),7 (70%)/007,5*,15/7,30 [p],10",
        "ward,ill,well/,-,rows/NA,3,7/007,5,15/7,3.000E+01,10",
        "ward,ill/NA,0.3/007,.25/7,0.75",
        "ward,well/NA,70%/007,75%/7,25%",
        "ward,percent ill/NA,30/007,25/7,75",
        "ward,ill_share,n/NA,0.3,10/007,0.25,20/7,0.75,40",
        "ward,ill,patients/NA,3,10/007,5,20/7,30,40",
        "ward,ill,well/NA,<5,7/007,*,15/7,30,",
        "ward,Outcome,/,ill,well/NA,3,7/007,5,15/7,30,10",
        "disease,ill,well/ward,,/NA,3,7/007,5,15/7,30,10",
        "ward,class,count/NA,ill,3/NA,well,7/007,ILL,5/007,well,15/7,Well,10/7,ill,30",
        "ward,state,k/NA,ill,3/,well,7/,Total,10/007,ill,5/,well,15/7,well,10/,ill,30/Total,,70",
        "ward,disease,n,percent/NA,ill,3,30/NA,well,7,70/007,ill,5,25/007,well,15,75/7,well,10,25/7,ill,30,75",
        "ward,disease,share/NA,ill,0.3/007,ill,0.25/7,ill,0.75",
    ],
)
def test_every_layout_gives_the_same_counts(saved, text, group_columns):
    assert_counts(matched(saved(text), group_columns=group_columns))


@pytest.mark.parametrize("group_columns", [("ward",), ()])
@pytest.mark.parametrize(
    "text",
    [
        "ward,0,1/0,0,2/1,1,1/2,1,0",
        "ward,events,total/0,2,2/1,1,2/2,0,1",
        "ward,disease/0,1/1,0.5/2,0",
        "ward,share/0,1/1,0.5/2,0",
        "ward,disease=0,disease=1/0,0,2/1,1,1/2,1,0",
        "ward,disease,count/0,1,2/1,0,1/1,1,1/2,0,1",
        "ward,FALSE,TRUE/0.0,0,2/1.0,1,1/2.0,1,0",
    ],
)
def test_counts_are_not_taken_for_classes_that_are_numbers(saved, text, group_columns):
    assert_counts(matched(saved(text), np.array([0, 0, 1, 1, 2]), (0, 1), group_columns), [[0, 2], [1, 1], [1, 0]])


@pytest.mark.parametrize("group_columns", [("ward",), ()])
@pytest.mark.parametrize(
    "totals",
    [
        WIDE,
        WIDE.rename_axis(None),
        WIDE.reset_index(),
        WIDE.reset_index().iloc[[2, 0, 1]],
        WIDE.astype("Int64").mask(WIDE == 3),
        (WIDE["ill"] / WIDE.sum(axis=1)).rename("ill"),
        LONG,
        LONG.reset_index(name="count"),
        pl.from_pandas(WIDE.reset_index()),
        WIDE.to_dict("index"),
        {"NA": {"ill": "<5", "well": 7}, "007": {"ill": 5, "well": None}, "7": {"well": 10, "ill": 30}},
    ],
)
def test_frames_and_mappings_are_read(totals, group_columns):
    assert_counts(matched(totals, group_columns=group_columns))


def test_a_frame_may_be_indexed_by_groups_that_count_from_zero():
    plain = pd.DataFrame(COUNTS)
    for totals in (plain, plain.astype("Int64").mask(plain == 3), plain.assign(Total=[10, 20, 40])):
        assert_counts(matched(totals, np.repeat([0, 1, 2], [10, 20, 40]), (0, 1)))


def test_workbooks_and_parquet_files_are_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the figures"])
    sheet = book.create_sheet()
    for row in [["Ward"], [], [None, "Ward", "Ill", "Well"], *([None, *row] for row in WIDE.reset_index().values)]:
        sheet.append(row)
    book.save(tmp_path / "totals.xlsx")
    WIDE.to_parquet(tmp_path / "indexed.parquet")
    for name in ("totals.xlsx", "indexed.parquet"):
        assert_counts(matched(tmp_path / name))


def test_a_group_may_be_keyed_by_several_columns(saved):
    group = join_names([np.repeat(["N", "N", "S"], [10, 20, 40]), np.repeat([1.0, 2, 1], [10, 20, 40])])
    keyed = WIDE.set_axis(pd.MultiIndex.from_tuples([("N", 1), ("N", 2), ("S", 1)]))
    pivot = "ward,month,ill,well/n,1,3,7/,2,5,15/n,Total,8,22/s,1,30,10/Total,,38,32"
    for totals in (saved(pivot), keyed, keyed.to_dict("index"), keyed.rename_axis(["ward", "month"]).swaplevel()):
        assert_counts(matched(totals, group, group_columns=("ward", "month")))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('a,"1,234",766/b,5,5', [[1234, 766], [5, 5]]),
        ("a,1.234,766/b,5,5", [[1234, 766], [5, 5]]),
        ("a,1 234,766/b,5,5", [[1234, 766], [5, 5]]),
        ("a,33.333,66.667/b,50,50", [[33.333, 66.667], [50, 50]]),
    ],
)
def test_thousands_are_told_from_decimals(saved, rows, expected):
    np.testing.assert_allclose(read_totals(saved(f"ward,ill,well/{rows}")).counts, expected)


@pytest.mark.parametrize(
    ("cell", "ends"),
    [
        ("<5", [0, 4]),
        ("≤ 5", [0, 5]),
        ("1-4", [1, 4]),
        ("1 to 4", [1, 4]),
        (">10", [11, np.inf]),
        ("10+", [10, np.inf]),
        *((cell, [0, np.inf]) for cell in ("*", "", "-", "[c]", "NA", "Suppressed")),
    ],
)
def test_a_suppressed_cell_is_a_range(saved, cell, ends):
    totals = read_totals(saved(f"ward,ill,well/a,{cell},7/b,1,2"), classes=CLASSES)
    assert np.isnan(totals.counts[0, 0])
    assert totals.ranges[0, 0].tolist() == ends


def test_suppressed_events_leave_both_classes_uncertain(saved):
    groups = matched(saved("ward,ill,n/NA,<5,10/007,5,20/7,30,40"))
    np.testing.assert_allclose(groups.counts[0], [2, 8])
    np.testing.assert_allclose(groups.variance[0], np.var(range(5)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ward,ill,well/NA,3,7/NA,3,7", "totals.csv.*'NA' appears more than once"),
        ("ward,class,count/NA,ill,3/NA,well,7/NA,ill,3", "'NA' has duplicate rows for class 'ill'"),
        ("ward,ill,well/NA,3,7/007,five,15", "'007' has 'five' in column 'ill'"),
        ("ward,class,count/NB,ill,<5/NA,well,7", "no rows: 'NB'"),
        ("ward,ill,well/NA,-3,13", "negative for group 'NA'"),
        ("ward,ill,well/NA,30%,7", "'NA' has '7'.*%"),
        ("ward,ill,well/NA,30%,40%", "'NA'.*far from summing"),
        ("ward,ill,well/NA,3,7/,5,15", "no group name"),
        ("ward,ill,well/NA,0,3,0,7", "no heading"),
        ("ward,successes,total/NA,3,10", "'successes'.*which class"),
        ("ward,share/NA,0.3", "'share'.*which class"),
        ("Total,ward/NA", "no counts"),
        ("disease,NA,007,7/ill,3,5,30/well,7,15,10", "transpose"),
        ("ward,% ill/NA,0.3", "35% or 0.35%"),
        ("ward,ill rate/NA,30", "'NA' exceed 100%"),
        ("ward,not ill,n/NA,7,10", "unknown classes: 'not ill'"),
        ("ill,well/3,7", "no column 'ward'"),
        ("ward,class,a,b/NA,ill,3,1/NA,well,7,2", "one column of counts"),
        ("ward,ill,well,added_noise/NA,3,7,some", "declare one variance"),
        ("ward,ill,well,added_noise/NA,3,7,variance=1/7,3,7,variance=2", "declare one variance"),
        ("ward,ill,well,member_groups/NA,3,7,[1", "list names"),
        ("ward,ill,well", "no rows in"),
        ("ward/NA/007", "no counts"),
        ("", "no rows in"),
    ],
)
def test_faults_are_refused_by_name(saved, text, message):
    with pytest.raises(InputError, match=message):
        matched(saved(text))


def test_an_array_has_no_names_to_match():
    with pytest.raises(InputError, match="by name"):
        matched(np.array(COUNTS))


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    st.dictionaries(
        st.text("ab7é,;\"' ", min_size=1, max_size=4).map(str.strip).filter(bool),
        st.lists(st.integers(0, 30), min_size=3, max_size=3).filter(any),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([("ill", "mild", "well"), (-1, 0, 1)]),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.sampled_from(["{count}", "{share:.9f}", "{share:.7%}"]),
)
def test_any_table_comes_back_from_any_form(tmp_path_factory, table, classes, separator, is_long, form):
    cells = {name: [form.format(count=c, share=c / sum(row)) for c in row] for name, row in table.items()}
    if is_long:
        rows = [("ward", "disease", "value")]
        rows += [(name, *pair) for name, row in cells.items() for pair in zip(classes, row, strict=True)]
    else:
        rows = [("ward", *classes), *((name, *row) for name, row in cells.items())]
    path = tmp_path_factory.getbasetemp() / "drawn.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    groups = matched(path, np.repeat(list(table), list(map(sum, table.values()))), classes)
    np.testing.assert_allclose(groups.counts, list(table.values()), atol=1e-5)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["ward", "ill", "well", "Total", "disease", "share", "", "ill %"]), min_size=1, max_size=4
    ),
    st.lists(
        st.lists(
            st.sampled_from(["NA", "7", "ill", "", "0", "3", "0.5", "<5", "*", "50%", "Total", "1,000"]), max_size=4
        ),
        max_size=4,
    ),
)
def test_any_grid_is_refused_clearly_or_sums_to_the_rows(tmp_path_factory, header, rows):
    path = tmp_path_factory.getbasetemp() / "grid.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    try:
        with warnings.catch_warnings(action="ignore", category=AfieldWarning):  # a mark would lose to the module's
            groups = matched(path)
    except InputError:
        return
    np.testing.assert_allclose(groups.counts.sum(axis=1), groups.sizes)
    assert (groups.counts >= 0).all()
    assert np.isfinite(groups.variance).all()


@pytest.mark.parametrize("header", ["ward,events,total", "ward,cases,tested", "ward,ill,respondents"])
def test_cases_among_those_tested_are_the_ill(saved, header):
    assert_counts(matched(saved(f"{header}/NA,3,10/007,5,20/7,30,40")))


@pytest.mark.parametrize("name", ["ward", "unit", None])
@pytest.mark.parametrize("group_columns", [("ward",), ()])
def test_a_crosstab_saved_as_parquet_keeps_its_groups(tmp_path, name, group_columns):
    WIDE.rename_axis(name).to_parquet(tmp_path / "totals.parquet")
    assert_counts(matched(tmp_path / "totals.parquet", group_columns=group_columns))


def test_padding_with_nuls_and_a_stray_full_stop_are_slips(saved):
    rows = "NA\0,ill.,3/NA,well,7/007,ill,5/007,well,15/7,ill,30/7,well,10"
    assert_counts(matched(saved(f"ward,disease,count/{rows}")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("disease,count/ill,3/well,7/ill,5", "no column 'ward'"),
        ("ward,disease,count/,ill,3/,well,7", "'ward' is empty"),
    ],
)
def test_a_long_table_without_its_groups_says_so(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        matched(saved(text))
