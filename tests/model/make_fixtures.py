"""Write the fixture models that are missing: `python tests/model/make_fixtures.py`.

Every later release must open a released fixture and predict the same, so this never replaces one. A new form of
predictor or column needs a new recipe here.
"""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import afield
from afield.model.archive import read_archive, write_archive
from afield.predictors.base import SOURCE_ROWS
from afield.predictors.blend import Blend, Root
from afield.predictors.kernel import Kernel, Prototypes
from afield.predictors.linear import Gated, Highest, Linear, RandomFeatures
from afield.predictors.scaled import Scaled, Scaling

FOLDER = Path(__file__).parent / "fixtures"
ROWS = 60


def invented(seed):
    """A table with a column of each kind, and its labels."""
    rng = np.random.default_rng(seed)
    ill = np.arange(ROWS) % 2 == 1
    words = np.array(["the", "patient", "has", "a", "cough", "fever", "no", "pain", "café"])
    columns = {
        "age": np.where(np.arange(ROWS) % 7 == 0, np.nan, np.round(50 + 10 * ill + 3 * seed + rng.normal(0, 5, ROWS))),
        "weight": [f"{value:.1f} kg" for value in 70 + 9 * ill + rng.normal(0, 5, ROWS)],
        "seen": (np.datetime64("2024-01-01") + rng.integers(0, 200, ROWS) + 100 * ill).astype(str),
        "smoker": np.where(rng.random(ROWS) < 0.2 + 0.5 * ill, "daily", rng.choice(["never", "?"], ROWS)),
        "notes": [" ".join(rng.choice(words[2 * is_ill :], 8)) for is_ill in ill],
    }
    return pd.DataFrame(columns), np.where(ill, "ill", "well")


def on_columns(path, columns, kinds=None, method="source", with_totals=False):
    (source, labels), (target, truth) = invented(0), invented(1)
    group = np.argsort(np.argsort(target["weight"].to_numpy(), kind="stable")) // 5
    known = {"target": target[columns], "group": group, "totals": pd.crosstab(group, truth)} if with_totals else {}
    domain = np.arange(ROWS) // 30
    afield.fit(source[columns], labels, domain=domain, kinds=kinds, method=method, **known).save(path)
    return json.loads(target[columns].head(8).to_json(orient="records"))


def on_array(path, method="source", predictor=None, width=3):
    """`predictor` makes the model's predictor from a source of random numbers, whichever forms the methods choose."""
    rng = np.random.default_rng(0)
    labels = np.arange(24) % 3 - 1
    X = (rng.normal(size=(24, width)) + labels[:, None]).round(2)
    afield.fit(X, labels, method=method, keep_source_rows=True).save(path)
    if predictor is not None:
        write_archive(path, replace(read_archive(path), predictor=predictor(lambda *shape: rng.normal(size=shape))))
    return (X[:4] + 0.25).tolist()


def with_rare_words(path):
    """Words that are hashed, and a column whose units change in the target."""
    rng = np.random.default_rng(0)
    ill = np.arange(600) % 2
    notes = [" ".join(f"w{word}" for word in rng.integers(0, 400, 8) + 100 * is_ill) for is_ill in ill]
    source = pd.DataFrame({"notes": notes, "age": rng.integers(40, 70, 600)})
    afield.fit(source, ill, target=source.assign(age=12 * source["age"]), method="source").save(path)
    return json.loads(source.head(8).to_json(orient="records"))


def with_trees(path):
    """Blanks that come with a domain, an interaction, and group effects."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"dose": rng.normal(size=600).round(2), "age": rng.integers(20, 80, 600)})
    rows["ward"] = rng.choice(["north", "south", "east"], 600)
    ill = rows["dose"] * (rows["age"] - 50) / 10 + (rows["ward"] == "east") + rng.logistic(size=600) > 0
    rows.loc[:80, "dose"] = np.nan
    target = rows[400:]
    group = target["age"] // 5
    known = {"target": target, "group": group, "totals": pd.crosstab(group, ill[400:] | (group == 9))}
    afield.fit(rows[:400], ill[:400], domain=np.arange(400) // 134, **known).save(path)
    return json.loads(rows[77:85].to_json(orient="records"))


def with_scores(path):
    """A base's column of scores, some of them 0 or 1."""
    rows, labels = invented(0)
    rows = rows[["age"]].assign(risk=np.arange(ROWS) % 5 / 4)
    afield.fit(rows, labels, target=rows, base={"ill": "risk"}).save(path)
    weights = np.random.default_rng(0).normal(size=(4, 2))
    write_archive(path, replace(read_archive(path), predictor=Linear(weights, np.zeros(2)), grouped_predictor=None))
    return json.loads(rows.head(8).to_json(orient="records"))


def with_target_column(path):
    """A column that only the target has."""
    rows, labels = invented(0)
    group = np.arange(ROWS) // 3
    known = {"target": rows[["age", "smoker"]], "group": group, "totals": pd.crosstab(group, labels)}
    afield.fit(rows[["age"]], labels, **known).save(path)
    return json.loads(rows[["age", "smoker"]].head(8).to_json(orient="records"))


def prototypes(draw):
    return Prototypes(draw(5, 3), (np.array([0, 1, 2]), np.array([3, 4]), np.array([], dtype=int)), 2, ())


def linear(draw):
    return Linear(draw(3, 3), draw(3))


def random_features(draw):
    return RandomFeatures(draw(3, 4).astype(np.float32), draw(8, 3), draw(3))


def kernel(draw, store=np.asarray):
    return Kernel(store(draw(5, 3)), 4.0, draw(5, 3), draw(3), (SOURCE_ROWS,))


def scaled(draw):
    return Scaled(Scaling(draw(3), draw(3), unit_length=True, slack=0.5, root=True), linear(draw))


def blend(draw):
    scores = Blend((linear(draw), kernel(draw, sparse.csr_array)), draw(2), draw(3))
    return Blend((scores, linear(draw)), np.array([0.7, 0.3]), draw(3))


def assessed(path):
    """With a target that is large enough for estimates of its scores and subgroups."""
    draw = np.random.default_rng(0).random
    rows = pd.DataFrame({"x": draw(600).round(2), "town": np.where(draw(600) < 0.5, "Bern", "Chur")})
    rows = rows.assign(y=draw(600) < rows["x"], site=np.arange(600) % 3, ward=np.arange(600) % 12)
    known = {"target": rows[300:], "group": "ward", "totals": pd.crosstab(rows["ward"][300:], rows["y"][300:])}
    afield.fit(rows[:300], "y", domain="site", method="source", **known).save(path)
    return rows[["x", "town"]][:8].to_dict("records")


RECIPES = {
    "numbers": partial(on_columns, columns=["age", "weight"], kinds={"weight": "number"}),
    "dates": partial(on_columns, columns=["seen"], kinds={"seen": "date"}),
    "categories": partial(on_columns, columns=["smoker"], kinds={"smoker": "category"}),
    "text": partial(on_columns, columns=["age", "smoker", "notes"], kinds={"notes": "text"}),
    "totals": partial(on_columns, columns=["age", "weight", "smoker"], method="tally", with_totals=True),
    "assessed": assessed,
    "rare-words": with_rare_words,
    "trees": with_trees,
    "scores": with_scores,
    "target-column": with_target_column,
    "prototypes": partial(on_array, predictor=prototypes),
    "linear": partial(on_array, predictor=linear),
    "random-features": partial(on_array, predictor=random_features),
    "kernel": partial(on_array, predictor=kernel),
    "scaled": partial(on_array, predictor=scaled),
    "blend": partial(on_array, predictor=blend),
    "root": partial(on_array, predictor=lambda draw: Root((blend(draw),), np.ones(1), np.zeros(3))),
    "highest": partial(on_array, predictor=lambda draw: Highest((linear(draw), linear(draw)))),
    "gated": partial(on_array, predictor=lambda draw: Gated(tuple(linear(draw) for _ in range(3)), linear(draw))),
    "exemplars": partial(on_array, method="exemplars"),
    "wide-exemplars": partial(on_array, method="exemplars", width=60),
}


def main():
    for name, recipe in RECIPES.items():
        path = FOLDER / f"{name}.afield"
        if not path.exists():
            rows = recipe(path)
            model = afield.load(path)
            expected = {"rows": rows, "classes": model.classes_.tolist(), "proba": model.predict_proba(rows).tolist()}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
