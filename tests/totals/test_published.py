"""Totals as agencies publish them."""

import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import afield
from afield import InputError, TotalsTable
from afield.cli import app
from afield.messages import gather_messages
from afield.problem.building import build_problem
from afield.totals.reading import read_groupings

pytestmark = pytest.mark.filterwarnings("error::afield.AfieldWarning", "error::RuntimeWarning")

GROUP = np.repeat(["a", "b", "c"], [10, 20, 40])
COUNTS = [[3, 7], [5, 15], [30, 10]]
CONTESTS = (
    "ward,office,party,votes/a,Mayor,blue,3/a,Mayor,red,7/b,Mayor,blue,5/b,Mayor,red,15/c,Mayor,blue,30/c,Mayor,red,10"
    "/a,Judge,blue,1/a,Judge,red,9/b,Judge,blue,9/b,Judge,red,11"
)
TWO_YEARS = "ward,blue 2016,red 2016,blue 2020,red 2020/a,1,9,3,7/b,9,11,5,15/c,20,20,30,10"


@pytest.fixture
def matched(tmp_path):
    def match(text, classes=("blue", "red"), group=GROUP, **options):
        path = tmp_path / "totals.csv"
        path.write_text(text.replace("/", "\n"), encoding="utf-8")
        (grouping,) = read_groupings({"ward": group}, TotalsTable(path, **options), classes, None, None)
        rows = np.ones((len(group), 1))
        return build_problem(
            rows[: len(classes)], list(classes), target=rows, group=grouping.group, totals=grouping.totals
        ).groups

    return match


@pytest.mark.parametrize("classes", [("blue", "red"), ()])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "ward,party,early,late,votes/a,blue,1,2,3/a,red,4,3,7/b,blue,5,0,5/b,red,9,6,15/c,blue,1,29,30/c,red,5,5,10",
            {},
        ),
        (
            "ward,code,party,Observation,error/a,-8,none,0,0/a,1,blue,3,1/a,2,red,7,2/b,-8,none,0,0/b,1,blue,5,1"
            "/b,2,red,15,3/c,-8,none,0,0/c,1,blue,30,4/c,2,red,10,2",
            {},
        ),
        ("ward,notes,blue,red/a,,3,7/b,late,5,15/,Total,8,22/c,,30,10/,Total,38,32", {}),
        (
            "ward,notes,party,k/a,,blue,3/a,,red,7/b,,blue,5/b,,red,15/c,,blue,30/c,,red,10/,Total,blue,38/,Total,,70",
            {},
        ),
        ("ward,blue,red,beds/a,3,7,1/b,5,15,1/c,30,10,9/d,4,4,1", {}),
        ("ward,party,k/,-,people/a,blue,3/a,red,7/b,blue,5/b,red,15/c,blue,30/c,red,10", {}),
        (CONTESTS, {"where": {"Office": "mayor"}}),
        ("ward,year,blue,red/a,1,3,7/b,1,5,15/c,1,30,10/a,2,1,9", {"where": {"year": 1}}),
        (TWO_YEARS, {"count": ["blue=blue 2020", "red=red 2020"]}),
    ],
)
def test_a_published_table_is_read_with_a_source_or_without(matched, text, options, classes):
    np.testing.assert_allclose(matched(text, classes, **options).counts, COUNTS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ward,votes_red,votes_blue,total_votes,diff/a,7,3,10,4/b,15,5,20,10/c,10,30,40,-20", {}),
        ("ward,votes_red,votes_blue,pct_red,pct_blue/a,7,3,70,30/b,15,5,75,25/c,10,30,25,75", {}),
        ("ward,blue,population,tested/a,3,500,10/b,5,800,20/c,30,650,40", {}),
        ("ward,hits,asked,n/a,3,10,11/b,5,20,21/c,30,40,41", {"count": "blue=hits", "denominator": "asked"}),
        ("ward,party,k,asked/a,blue,3,10/b,blue,5,20/c,blue,30,40", {"count": "k", "denominator": "asked"}),
        (TWO_YEARS, {"count": ["blue 2020", "red 2020"]}),
    ],
)
def test_the_numbers_or_the_options_settle_the_columns(matched, text, options):
    np.testing.assert_allclose(matched(text, **options).counts, COUNTS)


def test_counts_of_more_people_than_there_are_rows_are_found_as_the_sum_of_their_parts(matched):
    text = "ward,party,early,late,votes/a,blue,10,20,30/a,red,40,30,70/b,blue,50,0,50/b,red,90,60,150"
    with pytest.warns(afield.AfieldWarning, match="disagree"):
        np.testing.assert_allclose(matched(text, group=GROUP[:30]).counts, COUNTS[:2])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CONTESTS, {}, "--where 'office=Mayor'"),
        (CONTESTS, {"where": {"office": "Clerk"}}, "'Clerk'.*'Mayor', 'Judge'"),
        (CONTESTS, {"count": "ballots"}, "no column 'ballots'"),
        ("ward,party,k/a.,blue,3/a,red,7/b,blue,5/b,red,15/c,blue,30/c,red,10", {}, "no rows: 'a.'"),
        (TWO_YEARS, {}, "--count"),
        ("ward,party,x,z/a,blue,1,2/a,red,2,4/b,blue,3,1/b,red,1,3", {}, "--count"),
        ("ward,blue,population,tested/a,3,500,90/b,5,800,90/c,30,650,90", {}, "'population', 'tested'.*--denominator"),
    ],
)
def test_what_the_numbers_leave_open_is_refused_with_its_option(matched, text, options, message):
    with pytest.raises(InputError, match=message):
        matched(text, **options)


def test_a_long_table_may_have_points_in_its_thousands_and_odd_spaces_in_its_names(matched):
    groups = matched("ward;party;early;k/a b;blue;5;1.200/a\xa0b;red;7;300", group=np.repeat(["a b"], 1500))
    np.testing.assert_allclose(groups.counts, [[1200, 300]])


def test_a_group_of_zeros_gets_one_note(matched):
    with gather_messages() as messages:
        assert matched("ward,blue,red/a,0,0/b,5,15/c,30,10").names == ("b", "c")
    assert [message.is_warning for message in messages] == [False]


def test_a_frames_numbers_arrive_unchanged():
    frame = pd.DataFrame({"ward": ["a", "b"], "blue": [1.234, 0.1 + 0.2], "red": [1e-20, 2.0]})
    np.testing.assert_array_equal(afield.read_totals(frame, group_columns="ward").counts, frame[["blue", "red"]])


def test_the_commands_take_the_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.normal(size=70), "ward": GROUP, "party": ["red", "blue"] * 35}).to_csv(
        "rows.csv", index=False
    )
    (tmp_path / "totals.csv").write_text(CONTESTS.replace("/", "\n"))
    totals = "--group ward --totals totals.csv --where office=Mayor --count votes"
    for command in (
        f"fit rows.csv --label party --method source --target rows.csv {totals} -o m.afield --target-out out.csv",
        f"predict m.afield rows.csv {totals} -o out.csv",
    ):
        result = CliRunner().invoke(app, shlex.split(command))
        assert result.exit_code == 0, result.output
        np.testing.assert_allclose(pd.read_csv("out.csv").groupby("ward")["p_blue"].sum(), [3, 5, 30], atol=0.01)
