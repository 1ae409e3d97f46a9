"""A small seeded table with every kind of column, for tests of files and commands."""

import numpy as np
import pandas as pd

WORDS = np.array(["pain", "chest", "short", "breath", "mild", "tired", "fine", "calm", "walks", "café"])


def patients(rows=120, seed=0, text=True):
    """`disease` follows age, weight, smoking and the comment. `ward` is a group, and `patient_id` an identifier."""
    rng = np.random.default_rng(seed)
    ill = rng.permutation(np.arange(rows) % 2)
    frame = pd.DataFrame(
        {
            "patient_id": [f"P{seed}{row:04}" for row in range(rows)],
            "age": rng.integers(30, 70, rows) + 12 * ill,
            "weight": np.where(rng.random(rows) < 0.1, np.nan, np.round(rng.normal(75, 9, rows) + 8 * ill, 1)),
            "cost": np.round(rng.uniform(500, 90_000, rows), 2),
            "seen": (pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500, rows), "D")).strftime("%F"),
            "smoker": rng.random(rows) < 0.3 + 0.3 * ill,
            "city": rng.choice(["Bern", "Zürich", "St Gallen"], rows),
            "comment": [" ".join(rng.choice(WORDS[:8] if sick else WORDS[2:], 5)) for sick in ill],
            "ward": rng.choice(["north", "NA", "007", "7"], rows),
            "disease": np.where(ill, "ill", "well"),
        }
    )
    return frame if text else frame.drop(columns="comment")


def visits(people=100, each=6, seed=0):
    """Several rows a person. `disease` is the person's own, and `contact` and the comment spell their surname."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), each)
    ill = rng.permutation(np.arange(people) % 2)[person]
    surname = np.array(["".join(rng.choice(list("bdgkqvxz"), 9)) for _ in range(people)])[person]
    return pd.DataFrame(
        {
            "person": 1000 * seed + person,
            "contact": [f"{name}@example.org" for name in surname],
            "pulse": rng.normal(70 + 5 * ill, 10).round(1),
            "city": rng.choice(["Bern", "Zürich", "St Gallen"], len(person)),
            "comment": [" ".join([name, *rng.choice(WORDS, 5)]) for name in surname],
            "disease": np.where(ill, "ill", "well"),
        }
    )


def ward_totals(frame):
    return pd.crosstab(frame["ward"], frame["disease"])
