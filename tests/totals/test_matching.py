import itertools

import numpy as np
import pandas as pd
import pytest

from afield import AfieldWarning, InputError, Totals, as_totals
from afield.messages import gather_messages
from afield.totals.counts import share_remainder
from afield.totals.groups import match_groups, new_classes

pytestmark = pytest.mark.filterwarnings("error")

GROUP = np.repeat(["a", "b", "c"], [10, 20, 40])
TWO, THREE = np.array(["ill", "well"]), np.array(["ill", "mild", "well"])
COUNTS = np.array([[3, 7], [5, 15], [30, 10]])
COUNTS_3 = np.array([[3, 2, 5], [5, 5, 10], [20, 4, 16]])
SIZES = np.array([[10], [20], [40]])


def match(counts, names=TWO, classes=TWO, groups="abc", **options):
    return match_groups(GROUP, Totals(tuple(groups), tuple(names), counts, **options), classes)


@pytest.mark.parametrize("counts", [COUNTS, COUNTS / SIZES, 100 * COUNTS / SIZES])
def test_counts_shares_and_percentages_mean_the_same(counts):
    groups = match(counts[::-1, ::-1], ["Well", "ILL "], groups="CBA")
    np.testing.assert_allclose(groups.counts[groups.index], np.repeat(COUNTS, SIZES.ravel(), axis=0))
    assert not groups.variance.any()


def test_rounded_shares_are_accepted():
    groups = match([[0.3, 0.3, 0.3], [0.2, 0.2, 0.5], [0.5, 0.1, 0.4]], THREE, THREE)
    np.testing.assert_allclose(groups.counts[0], 10 / 3)


@pytest.mark.parametrize("unit", [1, 100])
def test_shares_far_from_one_are_refused(unit):
    with pytest.raises(InputError, match=r"'b'.*60%.*missing"):
        match(unit * np.array([[0.3, 0.7], [0.25, 0.35], [0.75, 0.25]]))


def test_counts_that_disagree_with_the_rows_are_scaled_and_said():
    with pytest.warns(AfieldWarning, match="'b'.*40.*20 people"):
        groups = match(COUNTS * [[1], [2], [1]])
    np.testing.assert_allclose(groups.counts, COUNTS)


def test_a_group_without_totals_is_ungrouped_with_a_note():
    with gather_messages() as messages:
        groups = match(COUNTS[[0, 2]], groups="ac")
    assert groups.index.tolist() == [0] * 10 + [-1] * 20 + [1] * 40
    assert [("'b'" in message.text, message.quotes_target) for message in messages] == [(True, True)]


def test_totals_without_rows_are_skipped_unless_rows_lack_totals_too():
    with gather_messages() as messages:
        assert match([*COUNTS, [1, 0]], groups="abcd").names == tuple("abc")
    assert [("'d'" in message.text, message.is_warning) for message in messages] == [(True, False)]
    misspelt = Totals(tuple("abd"), TWO, COUNTS)
    with pytest.raises(InputError, match="no rows: 'd'"):
        match_groups(GROUP, misspelt, TWO)
    assert match_groups(GROUP, misspelt.for_folds(), TWO).names == tuple("ab")
    assert match([*COUNTS, [0, 0], [38, 32]], groups=[*"abcd", "Grand Total"]).names == tuple("abc")


def test_a_group_or_a_class_may_be_called_all():
    groups = match_groups(np.array(["All"] * 3), as_totals({"All": {"total": 1, "n": 2}}), np.array(["n", "total"]))
    assert groups.counts.tolist() == [[2, 1]]


def test_margins_of_a_crosstab_are_recognised():
    labels = np.concatenate([np.repeat(TWO, row) for row in COUNTS])
    groups = match_groups(GROUP, as_totals(pd.crosstab(GROUP, labels, margins=True)), TWO)
    np.testing.assert_allclose(groups.counts, COUNTS)


@pytest.mark.parametrize(
    ("counts", "names"),
    [
        (COUNTS[:, :1] / SIZES, ["ill"]),
        (np.hstack([COUNTS[:, 1:], SIZES]), ["well", "Total"]),
        (np.hstack([SIZES, COUNTS[:, :1]]), ["admitted", "ill"]),
    ],
)
def test_one_of_two_classes_is_enough_with_a_share_or_a_denominator(counts, names):
    groups = match(counts, names)
    np.testing.assert_allclose(groups.counts, COUNTS)
    assert not groups.variance.any()


@pytest.mark.parametrize("counts", [COUNTS, COUNTS / SIZES, 100 * COUNTS / SIZES])
def test_a_missing_class_is_zero_where_the_others_add_up(counts):
    np.testing.assert_allclose(match(counts, TWO, THREE).counts, np.insert(COUNTS, 1, 0, axis=1))


@pytest.mark.parametrize(
    ("counts", "names", "classes", "message"),
    [
        (COUNTS[:, :1], ["ill"], TWO, "no column for class 'well'.*'a'"),
        (COUNTS_3[:, ::2], TWO, THREE, "no column for class 'mild'.*'a'"),
        (COUNTS_3[:, ::2] / SIZES, TWO, THREE, "no column for class 'mild'"),
        ([[0.5, 0.48], [0.25, 0.75], [0.5, 0.5]], TWO, THREE, "no column for class 'mild'"),
        ([[35.5, 40], [10, 40], [10, 40]], ["ill", "n"], TWO, "whole counts"),
        ([[11, 10], [5, 20], [5, 40]], ["ill", "n"], TWO, "'a' exceed"),
        (COUNTS, ["ill", "wel"], TWO, "unknown classes: 'wel'"),
        (COUNTS, [0, 1], TWO, "unknown classes: '0', '1'"),
        (COUNTS_3, THREE, TWO, "unknown classes: 'mild'"),
        (0 * COUNTS + np.nan, TWO, TWO, "zero or unknown"),
        ([[3, 7], [-1, 21], [30, 10]], TWO, TWO, "negative for group 'b'"),
        ([[3, 7], [5, 15], [np.inf, 10]], TWO, TWO, "infinite for group 'c'"),
        (COUNTS, ["ill", "ill "], TWO, "class 'ill' appears more than once"),
        (COUNTS_3, TWO, TWO, "shape"),
    ],
)
def test_bad_totals_are_refused(counts, names, classes, message):
    with pytest.raises(InputError, match=message):
        match(counts, names, classes)


def test_a_duplicate_group_is_refused():
    with pytest.raises(InputError, match="group '1' appears more than once"):
        as_totals({1: {"ill": 1}, "1": {"ill": 2}})


def test_totals_keep_their_own_frozen_copy():
    frame = pd.DataFrame(COUNTS.astype(float), list("abc"), TWO)
    totals = as_totals(frame)
    frame.iloc[0, 0] = 99
    assert totals.counts[0, 0] == 3
    assert not totals.counts.flags.writeable


@pytest.mark.parametrize("counts", [COUNTS_3, COUNTS_3 / SIZES])
def test_a_class_that_only_the_totals_name_is_accepted_if_they_need_it(counts):
    with gather_messages() as messages:
        assert new_classes(GROUP, Totals(tuple("abc"), THREE, counts), TWO) == ("mild",)
    assert "'mild'" in messages[0].text
    assert new_classes(GROUP, Totals(tuple("abc"), ("1", "2.0", "3"), counts), np.array([1, 3])) == (2,)


@pytest.mark.parametrize("column", [[4, 4, 4], [0, 0, 0]])
def test_a_column_that_the_totals_do_not_need_is_no_class(column):
    totals = Totals(tuple("abc"), (*TWO, "beds"), np.column_stack([COUNTS, column]))
    assert new_classes(GROUP, totals, TWO) == ()
    np.testing.assert_allclose(match_groups(GROUP, totals, TWO).counts, COUNTS)


def test_one_suppressed_cell_is_settled_by_the_remainder():
    groups = match([[np.nan, 7], [5, 15], [30, np.nan]])
    np.testing.assert_allclose(groups.counts, COUNTS)
    assert not groups.variance.any()


def test_suppressed_cells_that_stay_open_are_uncertain_and_never_zero():
    ranges = np.broadcast_to([0, 4], (3, 3, 2))
    groups = match([[np.nan, np.nan, 5], *COUNTS_3[1:]], THREE, THREE, ranges=ranges)
    np.testing.assert_allclose(groups.counts[0], [2.5, 2.5, 5])
    np.testing.assert_allclose(groups.variance[0], [np.var([1, 2, 3, 4])] * 2 + [0])


def test_a_remainder_is_not_trusted_where_the_totals_count_other_rows():
    with pytest.warns(AfieldWarning, match="disagree"):
        groups = match([[np.nan, 10], [10, 30], [60, 20]], ranges=np.broadcast_to([0, 4], (3, 2, 2)))
    np.testing.assert_allclose(groups.counts[0], [10 * 2 / 12, 10 * 10 / 12])
    assert groups.variance[0, 0] > 0


def test_a_wholly_unknown_group_is_ungrouped():
    assert match([[np.nan, np.nan], *COUNTS[1:]]).names == ("b", "c")


def test_remaining_ranges_agree_with_enumeration():
    rng = np.random.default_rng(0)
    least = rng.integers(0, 4, (100, 3))
    most = least + rng.integers(0, 5, (100, 3))
    whole = rng.integers(least.sum(axis=1), most.sum(axis=1) + 1)
    estimates, widths = share_remainder(least, most, whole)
    np.testing.assert_allclose(estimates.sum(axis=1), whole)
    for low, high, total, estimate, width in zip(least, most, whole, estimates, widths, strict=True):
        possible = np.array([cells for cells in itertools.product(*map(range, low, high + 1)) if sum(cells) == total])
        np.testing.assert_allclose(width, np.ptp(possible, axis=0))
        assert np.all((possible.min(axis=0) <= estimate + 1e-9) & (estimate <= possible.max(axis=0) + 1e-9))


def test_noisy_counts_are_shifted_and_never_clipped_or_rescaled():
    groups = match([[-2, 6, 9], *COUNTS_3[1:]], THREE, THREE, noise=7.8)
    np.testing.assert_allclose(groups.counts[0], [-3, 5, 8])
    np.testing.assert_allclose(groups.variance, 7.8)


def test_noisy_counts_of_other_rows_are_said_and_count_for_less():
    with pytest.warns(AfieldWarning, match="disagree.*'c'"):
        groups = match(COUNTS * [[1], [1], [3]], noise=1.8)
    assert groups.variance[2, 0] > 100 * groups.variance[0, 0]


@pytest.mark.parametrize("name", ["North", "NORTH"])
def test_spellings_are_one_group_where_the_totals_count_them_all(name):
    group = np.repeat(["North", "north", "b"], [6, 4, 20])
    groups = match_groups(group, Totals((name, "b"), TWO, COUNTS[:2]), TWO)
    assert groups.index.tolist() == [0] * 10 + [1] * 20
    np.testing.assert_allclose(groups.counts, COUNTS[:2])


def test_spellings_stay_apart_where_the_totals_do_not_join_them():
    group, apart = np.repeat(["AB", "ab"], [10, 4]), [0] * 10 + [-1] * 4
    assert match_groups(group, Totals(("AB",), TWO, [[3, 7]]), TWO).index.tolist() == apart
    with pytest.warns(AfieldWarning, match="'ab' differs only in case"):
        assert match_groups(group, Totals(("AB",), TWO, [[0.3, 0.7]]), TWO).index.tolist() == apart
