import io
import json

import numpy as np
import pandas as pd
import pytest
from polls import by_state, totals_by, voters
from scipy import optimize
from scipy.special import logit
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.diagnostics.deviations import Deviations, domain_differences
from afield.diagnostics.population import Population
from afield.diagnostics.subgroups import subgroup_shares
from afield.totals.groups import Groups

pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
ENDS = ["least", "low", "share", "high", "most"]


def widths(found):
    return (found["high"] - found["low"]).to_numpy()


def test_shares_are_the_matched_probabilities_and_add_up_to_every_grouping(poll):
    rows = voters(shift=0.7, effects=0.5)
    known = {"group": ["state", "month"], "totals": [totals_by(rows, "state"), totals_by(rows, "month")]}
    found = afield.estimate(poll, rows, ["month", "race"], **known)
    assert list(found.columns) == ["month", "race", "class", "rows", "share", "low", "high", "least", "most"]
    yes = found[found["class"] == "yes"]
    expected = rows.assign(q=poll.predict_proba(rows, **known)[:, 1]).groupby(["month", "race"])["q"].mean()
    np.testing.assert_allclose(yes["share"], expected)
    counts = (yes["rows"] * yes["share"]).groupby(yes["month"]).sum()
    np.testing.assert_allclose(counts, known["totals"][1]["yes"], atol=0.05)
    assert (np.diff(found[ENDS], axis=1) >= 0).all()


def test_a_subgroup_that_the_totals_count_is_known_exactly_and_without_totals_nothing_is_bounded(poll):
    rows = voters()
    found = afield.estimate(poll, rows, "state", **by_state(rows)).query("`class` == 'yes'")
    truth = (rows["vote"] == "yes").groupby(rows["state"]).mean()
    np.testing.assert_allclose(found[ENDS], np.tile(truth, (5, 1)).T, atol=1e-9)
    blind = afield.estimate(poll, rows, "race")
    assert blind[["least", "most"]].drop_duplicates().to_numpy().tolist() == [[0, 1]]
    assert (widths(blind) > widths(afield.estimate(poll, rows, "race", **by_state(rows)))).all()


def test_the_bounds_are_those_of_a_linear_program():
    rng = np.random.default_rng(0)
    group, subgroup, weights = rng.integers(0, 4, 40), rng.integers(0, 2, 40), rng.integers(1, 5, 40).astype(float)
    labels = np.eye(3)[rng.choice(3, 40, p=[0.75, 0.15, 0.1])]
    in_group = np.eye(4)[group].T * weights
    groups = Groups((), group, in_group @ labels, np.zeros((4, 3)), weights)
    found = subgroup_shares(Population.of(rng.normal(size=(40, 3)), (groups,), weights), subgroup, Deviations(1, 1, 1))
    equations = np.vstack([np.kron(in_group, np.eye(3)), np.kron(np.eye(40), np.ones(3))])
    sums = np.append(groups.counts, np.ones(40))
    for label in range(3):
        share = np.kron(weights * subgroup / (weights @ subgroup), np.eye(3)[label])
        least, most = (sign * optimize.linprog(sign * share, A_eq=equations, b_eq=sums).fun for sign in (1, -1))
        assert (found.least[1, label], found.most[1, label]) == pytest.approx((least, most), abs=1e-9)
    assert found.least.max() > 0.3


@pytest.mark.parametrize("deviation", [0, 0.4])
def test_intervals_cover_as_stated_when_subgroups_have_effects_of_that_size(deviation):
    rng = np.random.default_rng(0)
    group, subgroup, logits = np.arange(3000) % 15, rng.integers(0, 2, 3000), rng.normal(size=3000)
    covered = []
    for _ in range(200):
        true = logits + rng.normal(0, deviation, 2)[subgroup] + rng.normal(0, 0.5, 15)[group]
        y = logit(rng.random(3000)) < true
        groups = Groups((), group, np.column_stack([np.bincount(group, ~y), np.bincount(group, y)]), np.zeros((15, 2)))
        found = subgroup_shares(
            Population.of(np.outer(logits, [0, 1]), (groups,)), subgroup, Deviations(deviation, 0, 0)
        )
        covered.append(found.low[0, 1] <= y[subgroup == 0].mean() <= found.high[0, 1])
    assert 0.9 < np.mean(covered) < 0.995


def test_intervals_allow_for_the_luck_of_a_small_source():
    rng = np.random.default_rng(0)
    subgroup = 1 * (np.arange(2000) < 400)
    covered = {0: [], 300: []}
    for _ in range(100):
        taught = [logit(rng.binomial(rows, 0.4) / rows) for rows in (240, 60)]  # from 300 rows
        y = rng.random(2000) < 0.4
        groups = Groups((), np.zeros(2000, int), np.bincount(y)[None] * 1.0, np.zeros((1, 2)))
        population = Population.of(np.outer(taught, [0, 1])[subgroup], (groups,))
        for source_rows, own in covered.items():
            found = subgroup_shares(population, subgroup, Deviations(0, 0, 0, source_rows))
            own.append(found.low[1, 1] <= y[:400].mean() <= found.high[1, 1])
    assert np.mean(covered[0]) < 0.7 < 0.85 < np.mean(covered[300])


@pytest.mark.parametrize(("shift", "subgroup"), [(0, 0), (0.5, 0), (0, 0.4)])
def test_the_differences_between_domains_are_recovered(shift, subgroup):
    rng = np.random.default_rng(0)
    domain, cell, logits = rng.integers(0, 60, 60_000), rng.integers(0, 4, 60_000), rng.normal(size=60_000)
    effects = rng.normal(0, subgroup, (60, 4))
    true = logits + rng.normal(0, shift, 60)[domain] + effects[domain, cell] + 0.3 * cell  # the last is in every domain
    found = domain_differences(np.outer(logits, [0, 1]), 1 * (logit(rng.random(60_000)) < true), domain, [cell])
    assert (found.shift, found.subgroup) == pytest.approx((np.hypot(shift, subgroup / 2), subgroup), abs=0.1)


def test_weights_equal_repeated_rows(poll):
    rows = voters(600).assign(people=lambda frame: 1 + frame.index % 4)
    repeated = rows.loc[rows.index.repeat(rows["people"])]
    found = afield.estimate(poll, rows, "race", weight="people", **by_state(rows, "people"))
    expected = afield.estimate(poll, repeated, "race", **by_state(repeated))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
    found = afield.evaluate(poll, rows, weight="people", **by_state(rows, "people"))
    expected = afield.evaluate(poll, repeated, **by_state(repeated))
    for name in ("accuracy", "auc", "recall", "log_loss", "share_error"):
        assert vars(getattr(found, name)) == pytest.approx(vars(getattr(expected, name)), abs=1e-3)
    found, expected = afield.evaluate(poll, rows, "vote", weight="people"), afield.evaluate(poll, repeated, "vote")
    for name in ("accuracy", "auc", "precision", "brier"):
        assert getattr(found, name).value == pytest.approx(getattr(expected, name).value)


def test_a_column_that_the_model_lacks_gets_wider_intervals_than_a_copy_of_one_that_it_has(poll):
    rows = voters().assign(copy=lambda frame: frame["race"], other=lambda frame: frame["race"].to_numpy()[::-1])
    own, copy, other = (widths(afield.estimate(poll, rows, by, **by_state(rows))) for by in ("race", "copy", "other"))
    np.testing.assert_allclose(copy, own, rtol=0.05)
    assert (other > 1.5 * own).all()


def test_blanks_are_a_subgroup_and_values_may_stand_for_a_column(poll):
    rows = voters(300)
    found = afield.estimate(poll, rows, np.where(rows["month"] > 4, np.nan, 12 - rows["month"]))
    np.testing.assert_array_equal(found["subgroup"][::2], [8, 9, 10, 11, np.nan])
    assert found["rows"][::2].sum() == 300 == afield.estimate(poll, rows)["rows"][0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows, {"by": "creed"}, "no column 'creed'"),
        (lambda rows: rows[:0], {"by": "race"}, "no rows"),
        (lambda rows: rows.assign(w=0), {"by": "race", "weight": "w"}, "all zero"),
        (lambda rows: rows.assign(w=1 * (rows["race"] != "b")), {"by": "race", "weight": "w"}, "'b' has no rows"),
        (lambda rows: rows.assign(creed=None), {"by": "creed"}, "blank in every row"),
        (lambda rows: rows.assign(share=1), {"by": "share"}, "Rename"),
        (lambda rows: rows, {"by": "race", "group": "state"}, "both"),
    ],
)
def test_bad_input_is_refused(poll, change, options, message):
    with pytest.raises(afield.InputError, match=message):
        afield.estimate(poll, change(voters(100)), **options)


def test_the_command_writes_a_table_and_an_escaped_page(poll, tmp_path):
    rows = voters(400).assign(town=lambda frame: np.where(frame.index < 3, "Tiny", "<b>" + frame["race"]))
    model, table, totals, page = (str(tmp_path / name) for name in ("m.afield", "rows.csv", "totals.csv", "page.html"))
    poll.save(model)
    rows.to_csv(table, index=False)
    totals_by(rows, "state").to_csv(totals)
    arguments = [table, "--by", "town", "--group", "state", "--totals", totals]
    printed = CliRunner().invoke(app, ["estimate", model, *arguments, "--report", page]).stdout
    expected = afield.estimate(poll, rows, "town", **by_state(rows))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), expected, check_dtype=False)
    html = (tmp_path / "page.html").read_text()
    assert ("&lt;b&gt;a" in html, "<b>" in html, "Tiny" in html) == (True, False, False)
    assert len(json.loads(CliRunner().invoke(app, ["estimate", "yes=p", *arguments, "--json"]).stdout)) == 8
    assert CliRunner().invoke(app, ["estimate", model, *arguments, "-o", table]).exit_code == 2
