"""Several rows a person: `id`, and what is taken for a person without it."""

import numpy as np
import pandas as pd
import pytest
from clinic import visits

import afield
from afield.encoding.features import ColumnOptions, RowRoles, fit_encoding
from afield.evaluation.comparison.folds import held_out_domains, held_out_folds
from afield.evaluation.comparison.plan import ROWS, Trial
from afield.evaluation.comparison.trials import Simulation
from afield.fitting.inputs import no_source, read_source, read_target
from afield.fitting.preparation import prepare
from afield.io.reading import read_table
from afield.problem.building import build_problem

SOURCE = visits()[["person", "pulse", "city", "disease"]]


def features(source, **arguments):
    return set(afield.fit(source, "disease", method="source", **arguments).encoding.feature_names())


def test_with_ids_a_category_needs_five_people_and_no_more_rows():
    person = SOURCE["person"]
    is_first_visit = ~person.duplicated()
    source = SOURCE.assign(job=np.select([person < 4, is_first_visit & (person < 9)], ["spy", "vet"], "cook"))
    for id in ("person", source["person"]):
        assert {name for name in features(source, id=id) if name.startswith(("job", "person"))} == {
            "job = cook",
            "job = vet",
        }


def test_real_categories_stay_and_small_ones_are_kept_on_request():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 100, 8000)
    source = pd.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": rng.normal(size=8000)})
    source["disease"] = rng.logistic(size=8000) < rng.normal(0, 2, 100)[shop]
    assert len(features(source)) == 101
    assert len(features(source[:2000])) == 1
    assert len(features(source[:2000], kinds={"shop": "category"})) == 101
    assert len(features(source[:2000], id=np.arange(2000))) == 101


def test_a_person_has_one_code_in_the_source_and_the_target(tmp_path):
    source = read_source(SOURCE.assign(disease=SOURCE["disease"].where(SOURCE.index > 0)), "disease", id="person")
    SOURCE[-60:].to_csv(tmp_path / "target.csv", index=False)
    problem = prepare(source, read_target(tmp_path / "target.csv", source, id="person"), ColumnOptions()).problem
    assert problem.people.tolist() == SOURCE["person"][1:].tolist()
    assert problem.target_people.tolist() == SOURCE["person"][-60:].tolist()


def test_a_row_without_an_id_is_a_person_of_its_own_and_one_without_weight_is_gone():
    problem = build_problem(np.eye(5), [0, 1, 0, 1, 0], people=["a", None, "b", None, "a"], weights=[1, 1, 0, 1, 1])
    assert problem.people.tolist() == [0, 1, 2, 0]
    assert problem.target_people is None


def test_a_target_needs_no_ids_and_one_of_a_few_people_is_not_described():
    target = visits(5, 6, seed=1)
    with_ids, without = (
        afield.fit(SOURCE, "disease", id="person", target=rows, method="source").diagnostics
        for rows in (target, target.drop(columns="person"))
    )
    assert with_ids.shares.predicted is None
    assert without.shares.predicted is not None


def test_nobody_is_on_two_sides_of_a_fold():
    rng = np.random.default_rng(0)
    site = (SOURCE["person"] + (rng.random(600) < 0.05)) % 3  # some people visit two
    rows = read_source(SOURCE, "disease", domain=site.to_numpy(), id="person")
    folds = held_out_folds(rows, held_out_domains(rows.domains, None), [Trial("auto", ROWS)], None, None, 0)
    told = [fold for fold in folds if fold.seen is not None]
    assert len(told) == 6
    for fold in told:
        sides = [set(part.people) for part in (fold.source, fold.seen, fold.scored)]
        assert len(set.union(*sides)) == sum(map(len, sides))
    problem = Simulation(told[0], ColumnOptions(), "random").encoded(ROWS).problem
    assert len(set(problem.target_people)) == len(set(told[0].seen.people))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"id": "nobody", "domain": "city"}, "no column 'nobody'"),
        ({"id": "disease", "domain": "city"}, "also be the id"),
        ({"id": [1, 2], "domain": "city"}, "each of 600 rows"),
        ({"id": "person", "domain": np.arange(600) % 2}, "nobody to learn from"),
        ({"id": "city", "domain": "city"}, "is one person"),
    ],
)
def test_bad_ids_are_refused_with_their_cause(arguments, cause):
    with pytest.raises(afield.InputError, match=cause):
        afield.compare(SOURCE, "disease", **arguments)


def without_source(rows, y, **arguments):
    totals = pd.crosstab(rows["state"].to_numpy(), y, rows.get("people", np.ones(len(y))), aggfunc="sum").fillna(0)
    return {"target": rows, "group": "state", "totals": totals, **arguments}


@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
def test_cells_with_counts_and_no_source_give_the_model_of_their_people():
    rng = np.random.default_rng(0)
    axes = {"state": list("WXYZ"), "job": [f"job {letter}" for letter in "abcdefgh"], "age": [25, 45, 65]}
    cells = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    cells["region"] = np.where(cells["state"] < "Y", "north", "south")
    cells.loc[(cells["job"] == "job a") & (cells["age"] == 25), "job"] = "student"  # in four cells only
    counts = rng.integers(10, 40, len(cells)) * np.where(cells["age"] == 65, 3, 1)
    rows = cells.loc[cells.index.repeat(counts)].reset_index(drop=True)
    known = without_source(rows, rng.random(len(rows)) < rows["age"] / 100 + 0.2 * (rows["region"] == "north"))
    by_people = afield.fit(**known)
    by_cells = afield.fit(**known | {"target": cells.assign(people=counts)}, weight="people")
    assert "job = student" in by_cells.encoding.feature_names()
    np.testing.assert_allclose(by_cells.predict_proba(cells), by_people.predict_proba(cells), atol=1e-4)


def test_with_no_source_means_follow_the_counts_unless_one_row_would_set_them():
    x = np.linspace(0, 1, 50) ** 2
    for counts, expected in ((np.arange(50), np.average(x, weights=np.arange(50))), (1 + 999 * (x == 1), x.mean())):
        encoding = fit_encoding([], read_table({"x": x}), roles=RowRoles(target_weights=counts))
        assert encoding.measured[0].parts[0].centre == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
@pytest.mark.parametrize("table", ["survey", "panel", "one cell"])
def test_a_weighted_respondent_is_one_person(table):
    rng = np.random.default_rng(0)
    if table == "survey":
        rows = pd.DataFrame({"state": rng.integers(2, size=200), "sex": rng.integers(2, size=200), "job": "cook"})
        rows.loc[:2, "job"] = "spy"
    elif table == "panel":
        rows = pd.DataFrame({"state": np.arange(120) // 40, "wave": np.arange(120) % 4, "job": np.arange(120) // 4})
        rows["job"] = "spy " + rows["job"].astype(str)
    else:
        axes = {"state": range(5), "sex": range(2), "job": ["cook", "vet", "nurse"]}
        rows = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
        rows.loc[0, "job"] = "spy"
    known = without_source(rows.assign(people=1000), rng.random(len(rows)) < 0.5, weight="people")
    source = no_source(None)
    encoding = prepare(source, read_target(source=source, **known), ColumnOptions()).encoding
    assert not [name for name in encoding.feature_names() if "spy" in name]
